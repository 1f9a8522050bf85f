"""Linear programs, solved by HiGHS and checked."""
