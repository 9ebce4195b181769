"""The name under which the manual of release 0.1.0 imports `Study.to_dict`."""

from lightloom.study.result import Study

study_json = Study.to_dict
