from vlmconvert.cli import main

main(prog_name="vlmconvert")
