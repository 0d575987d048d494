import pickle

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl

from geojax._core.results import Result, static


class Table(Result):
    values: np.ndarray
    names: tuple = static()

    def _table(self):
        return {"name": self.names, "value": self.values}


class Twin(Result):
    values: np.ndarray
    names: tuple = static()


def test_classes_with_the_same_fields_are_different_trees():
    assert jax.tree.structure(Table(1.0, ())) != jax.tree.structure(Twin(1.0, ()))


def test_text_stays_text_in_a_notebook():
    page = Table(np.ones(1), ("<b>age</b>",))._repr_html_()
    assert "&lt;b&gt;age" in page
    assert "<b>" not in page


def test_a_long_table_is_shortened_for_display_only():
    table = Table(np.arange(100.0), tuple(map(str, range(100))))
    assert len(repr(table).splitlines()) < 20
    frame = table.to_frame("polars")
    assert isinstance(frame, pl.DataFrame)
    assert frame["value"].to_list() == list(range(100))


def test_a_pickle_keeps_64_bits():
    with jax.enable_x64(True):
        stored = pickle.dumps(Table(jnp.array([0.1]), ("a",)))
    assert pickle.loads(stored).values.tolist() == [0.1]
