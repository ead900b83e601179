"""`trustlayer init`, `id`, `rotate`, `replica` and `revoke`."""

import os

import click

from trustlayer.agent import Agent
from trustlayer.cli import options, output
from trustlayer.cli.inputs import one_envelope
from trustlayer.cli.keys import open_agent, open_root, root_key_option

_SPREAD = "A verifier applies this only once it has seen it: add it to the trust file's updates."

_version_option = click.option("--version", help="The agent's version from now on.")


@click.command("init")
@click.argument("folder")
@click.option("--name", help="What the agent calls itself. Default: the folder's name.")
@click.option("--version", default="0", show_default=True, help="The agent's version.")
@root_key_option
def init_command(folder: str, name: str | None, version: str, root_key: str | None) -> None:
    """Create an agent in a new or empty FOLDER, and print its id. Never overwrites.

    \b
    Examples:
      trustlayer init agents/worker
      trustlayer init agents/owner --root-key ~/.ssh/id_ed25519
    """
    name = os.path.basename(os.path.abspath(folder)) if name is None else name
    agent = Agent.create(name, version=version, root=open_root(root_key))
    agent.save(folder, with_root=root_key is None)
    output.say(agent.id)
    if root_key is not None:
        output.note("The root key was not copied. Give --root-key again to rotate or revoke keys.")


@click.command("id")
@click.argument("folder")
@click.option("--credential", is_flag=True, help="Print the current credential instead.")
def id_command(folder: str, credential: bool) -> None:
    """Print the id of the agent in FOLDER.

    \b
    Example:
      trustlayer id agents/worker
    """
    agent = open_agent(folder)
    output.say(str(agent.credential) if credential else agent.id)


@click.command("rotate")
@options.as_option
@click.option(
    "--overlap",
    type=options.DURATION,
    default="0",
    show_default=True,
    help="How long older keys stay in force.",
)
@_version_option
@root_key_option
def rotate_command(folder: str, overlap: int, version: str | None, root_key: str | None) -> None:
    """Switch to a new signing key, and print its credential. The id stays the same.

    \b
    Example:
      trustlayer rotate --as agents/owner --overlap 1h > owner-key-2.tl
    """
    agent = open_agent(folder, root_key)
    output.say(str(agent.rotate(overlap=overlap, version=version)))
    when = f"in {overlap} s" if overlap else "now"
    output.note(f"Key {agent.key_version} is in use. Older keys retire {when}.")
    output.note(
        f"Grants that this agent issued end {when} too, as do its replicas: issue new ones."
    )
    output.note("Grants that it holds stay usable, and past receipts stay valid.")


@click.command("replica")
@click.argument("new_folder")
@options.as_option
@_version_option
@root_key_option
def replica_command(
    new_folder: str, folder: str, version: str | None, root_key: str | None
) -> None:
    """Give the same agent a key of its own in NEW_FOLDER, without the root key.

    \b
    Example:
      trustlayer replica deploy/worker-1 --as agents/worker --version 1.4
    """
    replica = open_agent(folder, root_key).replica(version=version)
    replica.save(new_folder)
    output.say(replica.id)


@click.command("revoke")
@click.argument("grant", required=False)
@options.as_option
@click.option("--key", type=click.IntRange(1), metavar="VERSION", help="A key that was stolen.")
@click.option("--agent", "whole", is_flag=True, help="The agent, for good: its root was stolen.")
@root_key_option
def revoke_command(
    grant: str | None, folder: str, key: int | None, whole: bool, root_key: str | None
) -> None:
    """Print a revocation of the delegation in the file GRANT, of a key, or of the agent.

    Revoking a key or the agent voids all that it ever signed. Nothing undoes a revocation.

    \b
    Examples:
      trustlayer revoke grant.tl --as agents/owner > revoked.tl
      trustlayer revoke --key 1 --as agents/worker > stolen.tl
    """
    if [grant is not None, key is not None, whole].count(True) != 1:
        raise click.UsageError("give exactly one of GRANT, --key and --agent")
    agent = open_agent(folder, root_key)
    if grant is not None:
        revocation = agent.revoke(one_envelope(grant))
    elif key is None:
        revocation = agent.revoke_agent()
    elif key <= agent.key_version:
        revocation = agent.revoke_key(key)
    else:
        raise ValueError(f"there is no key {key}; this agent's latest is {agent.key_version}")
    output.say(str(revocation))
    output.note(_SPREAD)
    if key == agent.key_version:
        output.note("That is the key in use. To go on signing, run: trustlayer rotate")
