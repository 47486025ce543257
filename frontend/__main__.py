"""`python -m akg`."""

from akg.cli import main

if __name__ == "__main__":
    main()
