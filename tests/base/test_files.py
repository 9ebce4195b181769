import pytest

from lightloom.base.errors import InputError
from lightloom.base.files import read_text


def test_a_file_over_the_limit_is_refused(tmp_path):
    (path := tmp_path / "large.csv").write_text("\ufeffabc", encoding="utf-8")
    assert read_text(path, 6) == "abc"
    with pytest.raises(InputError, match="limit of 5 B"):
        read_text(path, 5)
