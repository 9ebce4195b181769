"""ThermaLead: microrings, heated ahead of the job's power."""
