"""YuniKorn 1.9's choice of victims, faults included. One module for each stage."""
