from gputime.cli import main

main()
