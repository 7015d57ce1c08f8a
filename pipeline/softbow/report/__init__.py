"""What a run leaves behind: tables for programs, and a page and a terminal table for people."""

from softbow.report.files import write_csv
from softbow.report.folder import check_out
from softbow.report.outputs import write_outputs
from softbow.report.tables import Tables
from softbow.report.terminal import print_summary

__all__ = ["Tables", "check_out", "print_summary", "write_csv", "write_outputs"]
