"""Names the lines of the input that are still to be sent, after a `write` that ended early."""

from itertools import chain, groupby


def where_to_resume(unstored: list[list[int]], next_line: int, is_partitioned: bool) -> str:
    """`unstored` has the line numbers of each write that was lost, and `next_line` is the first that was not read."""
    lines = sorted(chain(*unstored))
    if not is_partitioned:
        return f"the input again from line {min(lines, default=next_line):,}"
    # Partitions reach the disk one by one, so stored lines lie between the lost ones.
    runs = [[line for _, line in run] for _, run in groupby(enumerate([*lines, next_line]), lambda at: at[1] - at[0])]
    *gaps, rest = runs
    if not gaps:
        return f"the input again from line {rest[0]:,}"
    script = "".join(f"{run[0]},{run[-1]}p;" if len(run) > 1 else f"{run[0]}p;" for run in gaps)
    return f"again only the lines of the input that `sed -n '{script}{rest[0]},$p'` prints"
