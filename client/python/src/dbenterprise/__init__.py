"""Reads a dbenterprise source. docs/libraries.md in the checkout is the manual."""

from dbenterprise.client import Client, Error
from dbenterprise.events import Checkpoint, Layout, Location, Position, Table, Update

__all__ = ["Checkpoint", "Client", "Error", "Layout", "Location", "Position", "Table", "Update"]
