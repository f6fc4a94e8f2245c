"""`python -m rlrun`, which is how torchrun starts it."""

from rlrun.cli.main import main

if __name__ == "__main__":
    main()
