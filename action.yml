name: trustlayer verify
description: Verify signed receipts and ledger exports offline, and annotate what fails.

inputs:
  paths:
    description: Files and folders to verify, one a line.
    required: true
  trust:
    description: The trust file.
    required: true
  checkpoint:
    description: Checkpoints or witnesses that the export must match, one file a line.
  keeper:
    description: The agent that must have signed the checkpoints, by name or id.
  ledger:
    description: The name of the ledger that the checkpoints must be of.
  max-checkpoint-age:
    description: How old the checkpoint may be, such as 1d.
  kind:
    description: The kind that every envelope must have.
  at:
    description: The time to judge at, or "signed".
  expect-outcome:
    description: The outcomes that a receipt may have, one a line.
  expect-action:
    description: The actions that may have been called, one a line.
  expect-signer:
    description: The agents that may have signed, by name or id, one a line.
  require-countersigned:
    description: Whether every receipt must be countersigned, true or false.
    default: "false"
  min-count:
    description: How many different receipts there must be.
  max-age:
    description: How old an envelope may be, such as 7d.
  result:
    description: Files that must each be the result of a receipt, one a line.
  salt:
    description: The salts of salted results, in hex, one a line.
  junit:
    description: Where to write a JUnit XML report.
  html:
    description: Where to write an HTML report.
  python:
    description: The Python to install into a private environment with, 3.11 or later.
    default: python3

outputs:
  status:
    description: The exit status of trustlayer verify.
    value: ${{ steps.verify.outputs.status }}

# Inputs reach the shell through the environment alone: in a script, a file's name would be code.
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/trustlayer.XXXXXX")
        # -I, or a venv.py or pip.py in the repository under test would run in their place.
        "$PYTHON" -I -m venv "$home"
        "$home/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "command=$home/bin/trustlayer" >> "$GITHUB_OUTPUT"
    - id: verify
      shell: bash
      env:
        TRUSTLAYER: ${{ steps.install.outputs.command }}
        IN_PATHS: ${{ inputs.paths }}
        IN_TRUST: ${{ inputs.trust }}
        IN_CHECKPOINT: ${{ inputs.checkpoint }}
        IN_KEEPER: ${{ inputs.keeper }}
        IN_LEDGER: ${{ inputs.ledger }}
        IN_MAX_CHECKPOINT_AGE: ${{ inputs.max-checkpoint-age }}
        IN_KIND: ${{ inputs.kind }}
        IN_AT: ${{ inputs.at }}
        IN_EXPECT_OUTCOME: ${{ inputs.expect-outcome }}
        IN_EXPECT_ACTION: ${{ inputs.expect-action }}
        IN_EXPECT_SIGNER: ${{ inputs.expect-signer }}
        IN_REQUIRE_COUNTERSIGNED: ${{ inputs.require-countersigned }}
        IN_MIN_COUNT: ${{ inputs.min-count }}
        IN_MAX_AGE: ${{ inputs.max-age }}
        IN_RESULT: ${{ inputs.result }}
        IN_SALT: ${{ inputs.salt }}
        IN_JUNIT: ${{ inputs.junit }}
        IN_HTML: ${{ inputs.html }}
      run: |
        args=(verify --github)
        add() {
          while read -r value; do
            if [ -n "$value" ]; then args+=("$1$value"); fi
          done <<< "${2//$'\r'/}"
        }
        add --trust= "$IN_TRUST"
        add --checkpoint= "$IN_CHECKPOINT"
        add --keeper= "$IN_KEEPER"
        add --ledger= "$IN_LEDGER"
        add --max-checkpoint-age= "$IN_MAX_CHECKPOINT_AGE"
        add --kind= "$IN_KIND"
        add --at= "$IN_AT"
        add --expect-outcome= "$IN_EXPECT_OUTCOME"
        add --expect-action= "$IN_EXPECT_ACTION"
        add --expect-signer= "$IN_EXPECT_SIGNER"
        add --min-count= "$IN_MIN_COUNT"
        add --max-age= "$IN_MAX_AGE"
        add --result= "$IN_RESULT"
        add --salt= "$IN_SALT"
        add --junit= "$IN_JUNIT"
        add --html= "$IN_HTML"
        case "$IN_REQUIRE_COUNTERSIGNED" in
          true | True | TRUE) args+=(--require-countersigned) ;;
          false | False | FALSE) ;;
          *) echo "::error::require-countersigned is true or false"; exit 2 ;;
        esac
        args+=(--)
        add "" "$IN_PATHS"
        status=0
        "$TRUSTLAYER" "${args[@]}" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        exit "$status"
