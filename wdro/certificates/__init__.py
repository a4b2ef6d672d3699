"""Bounds on a decision's true risk."""

from wdro.certificates.certificate import Certificate, Rivals, certify
from wdro.certificates.error import Error

__all__ = ["Certificate", "Error", "Rivals", "certify"]
