import subprocess
import sys

_TWELVE_DOCUMENTS = """
import sys, pathlib, psutil
from workers.reports.formats.pdf.typesetting import typeset
for number in range(12):
    typeset({"rows": [[number, row] for row in range(100_000)]}, pathlib.Path(sys.argv[1]))
    print(psutil.Process().memory_info().rss >> 20)
"""


def test_large_documents_do_not_add_up_in_memory(tmp_path):
    template = tmp_path / "rows.typ"
    template.write_text("#let rows = json(bytes(sys.inputs.content)).rows\n#rows.len()")
    printed = subprocess.check_output([sys.executable, "-c", _TWELVE_DOCUMENTS, template], text=True)
    sizes_mb = list(map(int, printed.split()))
    assert sizes_mb[-1] - sizes_mb[2] < 50
