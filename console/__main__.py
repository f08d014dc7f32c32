"""`python -m console` is how a service is started with the very interpreter that asks for it."""

from console.cli.main import main

main()
