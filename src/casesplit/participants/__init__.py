"""From participant records to surveillance time, incidence curves and Cox models."""
