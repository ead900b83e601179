"""Where the `trustlayer` command starts."""

import gc


def start() -> None:
    # What imports create lives until the end, so looking for garbage in it is time lost.
    gc.disable()
    from trustlayer.cli import main

    gc.freeze()
    gc.enable()
    main()


if __name__ == "__main__":
    start()
