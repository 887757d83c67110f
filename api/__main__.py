from foldbox.cli import main

main()
