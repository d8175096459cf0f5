"""The arguments of each group of commands. These modules import only argparse."""
