"""Making a throwaway, real controller lose memory, from the gdb that has stopped it."""


def script(folder, jobs):
    """A gdb script that drops the details of the first jobs. The controller must not run on afterwards."""
    path = folder / "lose.gdb"
    path.write_text(
        "set $link = job_list->head\n"
        f"set $left = {jobs}\n"
        "while $left--\n"
        "  set var ((struct job_record *) $link->data)->details = 0\n"
        "  set $link = $link->next\n"
        "end\n"
    )
    return path
