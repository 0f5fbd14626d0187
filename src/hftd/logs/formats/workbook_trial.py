"""A program that loads a workbook's sheets within so much memory, to see whether they fit.

The library holds a sheet as one block, from its first cell to its last, and aborts the process if
that cannot be had. So another process tries first. It prints each sheet's name before it loads it.
"""

import sys
from contextlib import suppress

import fastexcel


def limit_memory(most_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


def load(data: bytes, titles: list[str]) -> None:
    book = fastexcel.read_excel(data)
    for title in titles or book.sheet_names:
        sys.stdout.buffer.write(f"{title}\n".encode())
        sys.stdout.flush()
        with suppress(fastexcel.FastExcelError):
            book.load_sheet(title, header_row=None, skip_rows=0, n_rows=1, dtypes="string")


if __name__ == "__main__":
    limit_memory(int(sys.argv[1]))
    # The real reading explains such an error.
    with suppress(fastexcel.FastExcelError):
        load(sys.stdin.buffer.read(), sys.argv[2:])
