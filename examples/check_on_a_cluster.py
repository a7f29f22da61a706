"""Check a folder of models on a Dask cluster.

    python -m pip install "dask[distributed]"
    python examples/check_on_a_cluster.py models/ [ADDRESS-OF-THE-SCHEDULER]

Without an address it starts two workers on this machine. Each worker needs onnxlint, and must see the
files under the same paths.
"""

import sys
from pathlib import Path

from distributed import Client

import onnxlint


def connect(address):
    if address:
        return Client(address)
    return Client(n_workers=2, threads_per_worker=1, dashboard_address=None)


def main(folder, address=None):
    with connect(address) as client:
        # A file may change between calls with the same arguments, so Dask must not reuse a result.
        executor = client.get_executor(pure=False)
        # The workers may have another working folder.
        reports = onnxlint.check_many([Path(folder).absolute()], executor=executor)
    for report in reports:
        if isinstance(report, onnxlint.Unreadable):
            print(f"{report.path}: {report.error}")
            continue
        for finding in report.findings:
            print(f"{report.path}: {finding.severity} {finding.code} {finding.message}")
    return all(isinstance(report, onnxlint.CheckReport) and report.ok for report in reports)


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
