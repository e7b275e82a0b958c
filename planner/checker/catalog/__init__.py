"""One module for each rule, named after it, with its instance as `CHECK`."""
