"""`python -m callboard.cli`."""

from ._main import main

if __name__ == "__main__":
    main(prog_name="callboard")
