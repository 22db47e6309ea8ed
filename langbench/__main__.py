"""`python -m langbench`."""

from langbench.cli.app import main

if __name__ == "__main__":
    main()
