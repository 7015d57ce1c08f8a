"""What a run leaves behind: tables for programs, and a page and a terminal table for people."""
