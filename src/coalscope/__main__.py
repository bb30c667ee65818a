from coalscope.cli import main

main(prog_name="coalscope")
