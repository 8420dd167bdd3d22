"""CRF topologies, behind one protocol."""
