from crfkit.cli.app import main

main()
