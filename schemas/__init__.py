"""What the data is: table contracts, the concept dictionary, code sets, expectation suites and settings."""
