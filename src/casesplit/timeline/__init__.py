"""Enrolment, incidence, calendar simulation and blinded forecasts."""
