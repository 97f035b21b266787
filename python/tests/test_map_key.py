"""The cache key of a mapped function.

Most cases are scripts that define `f`. In a script, «old|new» marks an edit.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import numpy as np
import pytest

import flightsrv
from flightsrv._map.key import changes, key_of

EDIT = re.compile(r"«(.*?)\|(.*?)»", re.DOTALL)
IMPORTS = """\
import abc, argparse, collections, contextlib, dataclasses, enum, functools, logging, os, pathlib, random, re, sys
import threading, typing
import numpy as np, pandas as pd, pyarrow as pa, PIL.Image
"""


def table(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def before_and_after(script):
    assert EDIT.search(script)
    return EDIT.sub(r"\1", script), EDIT.sub(r"\2", script)


def define(script, **variables):
    scope = {"__name__": "__main__", **variables}
    exec(IMPORTS + textwrap.dedent(script), scope)
    return scope["f"]


def difference(old, new):
    found = changes(old.parts, new.parts)
    assert bool(found) == (old.digest != new.digest)
    return found


def effect_of_edit(script, version=None):
    # Each key is taken before the next script runs, which may change shared state.
    return difference(*(key_of(define(text), version) for text in before_and_after(script)))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Makes an empty folder the current one, and returns a function that writes files there, as between two runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(files):
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        importlib.invalidate_caches()

    yield write
    write({})


# Each case is a script, and the one part that its edit changes.
EDITS = {
    "constant": ("f = lambda b: b + «1|2»", "the code of <lambda>"),
    "type of a constant": ("f = lambda b: b * «1|1.0»", "the code of <lambda>"),
    "sign of zero": ("f = lambda b: b * «0.0|-0.0»", "the code of <lambda>"),
    "operator": ("def f(b): b «+=|-=» 1; return b", "the code of f"),
    "method": ("def f(b): return b.«lower|upper»()", "the code of f"),
    "keyword": ("def f(b): return dict(«x|y»=b)", "the code of f"),
    "constant set": ("def f(b): return b in {'a', «'b'|'c'»}", "the code of f"),
    "indentation": ("def f(b):\n  if b:\n    b.pop()\n  «  |»b.pop()\n  return b", "the code of f"),
    "reach of a try": (
        "def f(b):\n  «b.x|pass»\n  try:\n    «pass|b.x»\n    b.y\n  except OSError: pass",
        "the code of f",
    ),
    "comprehension": ("def f(b): return [[x + «1|2» for x in r] for r in b]", "the code of f"),
    "nested function": ("def f(b):\n  def g(): return «1|2»\n  return g()", "the code of f"),
    "returned string": ("def f(b):\n  'same'\n  return «'same'|'other'»", "the code of f"),
    "global": ("T = «1|2»\ndef f(b): return b > T", "the value of T"),
    "global in nested code": ("T = «1|2»\ndef f(b): return (lambda: [x > T for x in b])", "the value of T"),
    "global in a class body": ("T = «1|2»\ndef f(b):\n  class C: x = T\n  return C.x", "the value of T"),
    "global that hides a builtin": ("«|len = max»\ndef f(b): return len(b)", "the value of len"),
    "default": ("def f(b, n=«1|2»): return n", "the value of n"),
    "keyword default": ("def f(b, *, n=«1|2»): return n", "the value of n"),
    "closure": ("f = (lambda n: lambda b: [n for _ in b])(«1|2»)", "the value of n"),
    "locals()": ("def f(b, n=«1|2»): return '{n}'.format(**locals())", "the value of n"),
    "helper": ("def clean(x): return x + «1|2»\ndef f(b): return clean(b)", "the code of clean"),
    "helper's value": ("T = «1|2»\ndef clean(x): return T\ndef f(b): return clean(b)", "the value of T"),
    "helper in a list": ("def a(x): return «1|2»\nALL = [a]\ndef f(b): return ALL[0](b)", "the code of a"),
    "order of lambdas": (
        "x, y = lambda: 1, lambda: 2\nALL = [x, y, «x|y»]\ndef f(b): return [g() for g in ALL]",
        "the value of ALL",
    ),
    "swapped values": (
        "c = {«'a': 1, 'b': 2|'a': 2, 'b': 1»}\ndef f(b): return c['a'] - c['b']",
        "the way that the function combines its values and helpers",
    ),
    "recursion": ("def g(b): return f(b - «1|2»)\ndef f(b): return b and g(b)", "the code of g"),
    "function's attribute": ("def f(b): return getattr(f, b)\nf.n = «1|2»", "the value of f.n"),
    "partial": ("f = functools.partial(lambda b, n: n, n=«1|2»)", "the value of n"),
    "positional partial": ("f = functools.partial(lambda n, b: n, «1|2»)", "the value of n"),
    "partial into **": ("f = functools.partial(lambda b, **more: more, n=«1|2»)", "the value of more"),
    "many partials into **": (
        "ALL = [functools.partial(lambda k, **more: more[k], n=n) for n in (0, 0, 0, «1|2»)]\nf = lambda b: ALL",
        "the value of more",
    ),
    "partial into *": ("f = functools.partial(lambda *more: more, «1|2»)", "the value of more"),
    "partial of a builtin": ("f = functools.partial(round, ndigits=«1|2»)", "the value of round"),
    "lru_cache": ("@functools.lru_cache\ndef g(x): return «1|2»\ndef f(b): return g(b)", "the code of g"),
    "singledispatch": (
        "@functools.singledispatch\ndef f(b): pass\n@f.register\ndef g(b: int): return «1|2»",
        "the code of g",
    ),
    "contextmanager": ("@contextlib.contextmanager\ndef g(): yield «1|2»\ndef f(b): return g()", "the code of g"),
    "np.vectorize": ("def g(x): return «1|2»\nf = np.vectorize(g)", "the code of g"),
    "decorator": (
        """
        def scaled(g):
            @functools.wraps(g)
            def wrapper(b): return g(b) * «1|2»
            return wrapper
        f = scaled(np.sum)
        """,
        "the code of wrapper",
    ),
    "library function": ("from math import «floor|ceil» as g\ndef f(b): return g(b)", "the value of g"),
    "method of a value": ("g = '«-|+»'.join\ndef f(b): return g(b)", "the value of g"),
    "callable object": (
        "class C:\n  def __call__(self, b): return self.n\nf = C(); f.n = «1|2»",
        "the value of self.n",
    ),
    "bound method": (
        "class C:\n  def g(self): return «1|2»\n  def h(self, b): return self.g()\nf = C().h",
        "the code of C.g",
    ),
    "self in a comprehension": (
        "class C:\n  def h(self, b): return [(lambda: self.n)() for _ in b]\nc = C(); c.n = «1|2»; f = c.h",
        "the value of self.n",
    ),
    "self passed on": (
        "def g(c): return c.n\nclass C:\n  def __call__(self, b): return g(self)\nf = C(); f.n = «1|2»",
        "the value of n",
    ),
    "super": (
        """
        class A:
            def g(self): return «1|2»
        class B(A):
            def g(self, b): return super().g()
        f = B().g
        """,
        "the code of A.g",
    ),
    "override": (
        """
        class A(abc.ABC):
            def __call__(self, b): return self.g()
        class B(A):
            def g(self): return «1|2»
        f = B()
        """,
        "the code of B.g",
    ),
    "property": (
        "class C:\n  @property\n  def n(self): return self.m\nc = C(); c.m = «1|2»\ndef f(b): return c.n",
        "the value of self.m",
    ),
    "property's setter": (
        """
        class C:
            def set(self, n): self.m = n * «1|2»
            n = property(None, set)
        c = C()
        def f(b): c.n = b; return c.m
        """,
        "the code of C.set",
    ),
    "cached_property": (
        "class C:\n  @functools.cached_property\n  def n(self): return «1|2»\nc = C()\ndef f(b): return c.n",
        "the code of C.n",
    ),
    "classmethod": (
        "class C:\n  n = «1|2»\n  @classmethod\n  def g(cls, b): return cls.n\nf = C.g",
        "the value of cls.n",
    ),
    "staticmethod": (
        "class C:\n  @staticmethod\n  def g(): return «1|2»\nc = C()\ndef f(b): return c.g()",
        "the code of C.g",
    ),
    "__getattr__": (
        "class C:\n  def __getattr__(self, name): return getattr(«1|2», name)\nc = C()\ndef f(b): return c.real",
        "the code of C.__getattr__",
    ),
    "class attribute": ("class C: n = «1|2»\ndef f(b): return C()", "the value of C.n"),
    "slots": ("class C: __slots__ = ['n']\nc = C(); c.n = «1|2»\ndef f(b): return b(c)", "the value of c"),
    "one slot": ("class C: __slots__ = ['n']\nc = C(); c.n = «1|2»\ndef f(b): return c.n", "the value of c.n"),
    "dataclass": (
        "@dataclasses.dataclass(frozen=True)\nclass C: n: int\nc = C(«1|2»)\ndef f(b): return b(c)",
        "the value of c",
    ),
    "made dataclass": (
        "C = dataclasses.make_dataclass('C', [], namespace={'g': lambda self: «1|2»})\ndef f(b): return C().g()",
        "the code of <lambda>",
    ),
    "schema": ("class C(typing.TypedDict): n: «int|str»\ndef f(b): return b(C)", "the code of C"),
    "enum": ("E = enum.Enum('E', 'A B')\ne = E.«A|B»\ndef f(b): return b(e)", "the value of e"),
    "namedtuple": ("P = collections.namedtuple('P', 'x')\np = P(«1|2»)\ndef f(b): return p.x", "the value of p"),
    "namespace": ("args = argparse.Namespace(n=«1|2»)\ndef f(b): return args.n", "the value of args.n"),
    "item": ("config = {'a': {'n': «1|2»}}\ndef f(b): return config['a']['n']", "the value of config"),
    "entry that is looked up": ("ids = {'a': «1|2»}\ndef f(b): return ids[b]", "the value of ids"),
    "order of a dict that is also iterated": (
        "ids = {«'a': 1, 'b': 2|'b': 2, 'a': 1»}\ndef f(b): return ids[b], [*ids]",
        "the value of ids",
    ),
    "default that a comprehension hides": (
        "def f(b, n=«1|2»): return [lambda: n for n in b], n",
        "the value of n",
    ),
    "docstring that is read": ("def g(): '«a|b»'\ndef f(b): return g.__doc__", "the value of g.__doc__"),
    "filled cached_property": (
        "class C:\n  n = functools.cached_property(lambda self: 0)\nc = C(); c.n = «1|2»\ndef f(b): return c.n",
        "what n already holds",
    ),
    "loaded attribute that is not pickled": (
        """
        class C:
            def __getstate__(self): return {"model": None}
            def __call__(self, b):
                if self.model is None: self.model = len
                return self.model(b)
        f = C(); f.model = «abs|round»
        """,
        "what model already holds",
    ),
    "list that is read": ("seen = [«|1»]\ndef f(b): seen.append(b); return seen[0]", "the value of seen"),
    "model given instead of loaded": (
        """
        model = «abs|round»
        def f(b):
            global model
            if model is None: model = len
            return model(b)
        """,
        "the value of model",
    ),
}


@table(EDITS)
def test_an_edit_changes_the_key_and_is_named(case):
    script, part = case
    assert effect_of_edit(script) in ([f"{part} changed"], [f"{part} is new"])


def uses(value):
    return f"VALUE = {value}\ndef f(b): return b(VALUE)"


UNEQUAL = [
    "«1|True»",
    "«'1'|b'1'»",
    "«[1]|(1,)»",
    "«[[1], 2]|[[1, 2]]»",
    "«['ab', 'c']|['a', 'bc']»",
    "«set|frozenset»('ab')",
    "{'a', «'b'|'c'»}",
    "{frozenset('ab'), frozenset('«c|d»')}",
    "«{'a': 1, 'b': 2}|{'b': 2, 'a': 1}»",
    "[*range(1000), «1|2»]",
    "[(i, «1|2») for i in range(1000)]",
    "[{'id': i, 'tags': ['a', «1|2»]} for i in range(1000)]",
    "[{'a': {'b': [[[«1|2»]]]}}] * 100",
    "[]; VALUE += [VALUE] * 100 + [«1|2»]",
    "[np.«int32|float32»(0)] * 100",
    "collections.defaultdict(«int|list»)",
    "collections.OrderedDict(a=«1|2»)",
    "collections.deque([«1|2»])",
    "{'a': «1|2»}.values()",
    "functools.reduce(lambda deep, _: [deep], range(5000), «1|2»)",
    "[[]]; VALUE[0].append(«VALUE|VALUE[0]»)",
    "re.compile('a' * 300 + '«a|b»')",
    "re.compile('a', «0|re.I»)",
    "pathlib.Path('«a|b»')",
    "[random.Random(«1|2»), 0]",
    "[np.random.default_rng(«1|2»), 0]",
    "[np.random.RandomState(«1|2»), 0]",
    "np.arange(10_000) == «5000|5001»",
    "np.zeros(«(2, 3)|(3, 2)»)",
    "np.zeros(2, '«i4|f4»')",
    "np.arange(4).reshape(2, 2)«|.T»",
    "np.array(«1|2», 'datetime64[s]')",
    "np.array(['a', «1|2»], object)",
    "np.array([(1, «2|3»)], 'i1, i8')",
    "np.ma.array([1, 2], mask=[0, «0|1»])",
    "np.«sin|cos»",
    "pd.DataFrame({'a': ['x', '«y|z»']})",
    "pd.DataFrame({'«a|b»': [1]})",
    "pd.DataFrame({'a': [1]}, index=[«1|2»])",
    "pd.Series(['x', '«y|z»'], dtype='category')",
    "pa.table({'a': ['x', «'y'|None»]})",
    "pa.array([1, 2]).slice(«0|1», 1)",
    "PIL.Image.new('L', (2, 2), «1|2»)",
]


@pytest.mark.parametrize("value", UNEQUAL)
def test_a_value_counts_by_its_contents(value):
    assert effect_of_edit(uses(value)) == ["the value of VALUE changed"]
    script = before_and_after(uses(value))[0]
    assert not difference(*(key_of(define(script)) for _ in range(2)))


HARMLESS = {
    "comments and lines": "«|\n\n# why\n»def f(b):«|  # how\n»\n  return max(«|\n»b, «|\n»b)",
    "docstring": "def f(b):\n  «|'Adds.'»\n  return b + 'x', None",
    "nested docstrings": "def f(b):\n  «|\n»\n  class C:\n    '«a|b»'\n    def g(self): «|'c'; »return 1\n  return C",
    "class docstring": "@dataclasses.dataclass\nclass C:\n  «|'A class.'»\n  n: int\ndef f(b): return C(b)",
    "annotations": "def f(b«|: dict»)«| -> dict»: return b",
    "import in another cell": "«import math|math = __import__('math')»\ndef f(b): return math.sqrt(b)",
    "module's name": "__name__ = '«__main__|train»'\nclass C: pass\nc = C()\ndef f(b): return c, __name__",
    "unused global": "T = «1|2»\ndef f(b): return b.T",
    "unused option": "args = argparse.Namespace(n=1, rank=«0|1»)\ndef f(b): return args.n",
    "unused option of a partial": "f = functools.partial(lambda b, a: a.n, a=argparse.Namespace(n=1, rank=«0|1»))",
    "unused item": "config = {'n': 1, 'rate': «1|2»}\ndef f(b): return config['n']",
    "unused state of self": """
        class DataModule:
            def __init__(self): self.n, self.run, self.rows = 1, «1|2», (row for row in [])
            def prepare(self): return lambda b: self.scale(b)
            def scale(self, b): return b * self.n
            def train(self): return «1|2»
        f = DataModule().prepare()
        """,
    "what __getstate__ drops": """
        class C:
            def __getstate__(self): return {}
            def __call__(self, b): return self.session
        f = C(); f.session = «1|2»
        """,
    "order of a dict that is only looked up": """
        ids = {«'a': 1, 'b': 2|'b': 2, 'a': 1»}
        def f(b): return ids[b] if b in ids else ids.get(b.lower())
        """,
    "order of a set": uses("{«0, 8, 16|16, 8, 0»}"),
    "shared or copied": "a = ['x']\n" + uses("[a, «a|list(a)»]"),
    "layout of an array": uses("np.«ascontiguousarray|asfortranarray»([[1, 2], [3, 4]])"),
    "blocks of a frame": uses("«pd.DataFrame({'a': [1], 'b': [2]})|pd.DataFrame({'a': [1]}).assign(b=2)»"),
    "index of a GPU": uses("'cuda:«0|1»'"),
    "logger": uses("logging.getLogger('«__main__|train»')"),
    "stream": uses("sys.«stdout|stderr»"),
    "hidden generator": "r, s = random.random, np.random.rand\n«|r(), s()»\ndef f(b): return r() + s()",
}


@table(HARMLESS)
def test_an_edit_that_cannot_change_a_result_keeps_the_key(case):
    assert effect_of_edit(case) == []


CALLED = {
    "counter": "calls = 0\ndef f(b):\n  global calls\n  calls += len(b)",
    "nonlocal counter": "def g(n=0):\n  def f(b):\n    nonlocal n\n    n += 1\n  return f\nf = g()",
    "counter in self": "class C:\n  n = 0\n  def __call__(self, b): self.n += 1; self.last = b\nf = C()",
    "counter in a dict": "stats = {'n': 0}\ndef f(b): stats['n'] += 1; stats['last'] = b; stats[b] = 1",
    "counter in a list": "calls = [0]\ndef f(b): calls[0] += 1",
    "Counter": "stats = collections.Counter()\ndef f(b): stats['n'] += 1; stats[b] += 1; stats.update(b)",
    "list of calls": "calls = []\ndef f(b): calls.append(len(b))",
    "functools.cache": "@functools.cache\ndef load(): return (x for x in [])\ndef f(b): return load()",
    "cached_property": """
        class C:
            @functools.cached_property
            def model(self): return (x for x in [])
            def __call__(self, b): return self.model, id(self)
        f = C()
        """,
    "lazy global": "model = None\ndef f(b):\n  global model\n  if model is None: model = [len]\n  return model",
    "lazy attribute": """
        class C:
            def __init__(self): self.is_ready = False
            def __call__(self, b):
                if not self.is_ready: self.model, self.is_ready = [len], True
                return self.model
        f = C()
        """,
    "lazy attribute that is not pickled": """
        class C:
            def __getstate__(self): return {}
            def __call__(self, b):
                if not hasattr(self, "model"): self.model = len
                return self.model(b)
        f = C()
        """,
    "singledispatch": "f = functools.singledispatch(lambda b: b)",
    "np.vectorize": "f = np.vectorize(len, otypes=[int])",
    "flags": "E = enum.Flag('E', 'A B')\ndef f(b): return ~(E.A | E.B), ~E.A",
    "pickled object": "import copy\nclass C: pass\nc = C()\ndef f(b): return copy.copy(c)",
    "progress bar": "import io, tqdm\nbar = tqdm.tqdm(file=io.StringIO())\ndef f(b): bar.update()",
    "lock": "lock = threading.Lock()\ndef f(b): lock.acquire()",
    "open log": "log = open('calls.txt', 'a')\ndef f(b): log.write(b); log.close()",
    "log": "LOG = 'calls.txt'\ndef f(b):\n  with open(LOG, 'a') as log: log.write(b)",
    "log at a constant": "def f(b):\n  with open('calls.txt', mode='a') as log: log.write(b)",
    "log at a Path": "LOG = pathlib.Path('calls.txt')\ndef f(b):\n  with LOG.open('a') as log: log.write(b)",
    "log in a folder": "DIR = pathlib.Path()\ndef f(b):\n  with open(DIR / 'calls.txt', 'a') as log: log.write(b)",
    "log through a helper": "def g(p): pathlib.Path(p).write_text('x')\ndef f(b): g('calls.log')",
    "write_text": "OUT = pathlib.Path('last.txt')\ndef f(b): OUT.write_text(b)",
    "environment": "def f(b): os.environ['MAP_TEST'] = b",
}


@table(CALLED)
def test_a_call_keeps_the_key(case, monkeypatch):
    monkeypatch.setenv("MAP_TEST", "")
    function = define(case)
    before = key_of(function)
    with before.memos.restored():
        function("row")
    assert difference(before, key_of(function)) == []


def test_a_map_leaves_a_lazy_object_as_it_was():
    function = define(CALLED["lazy attribute"])
    with key_of(function).memos.restored():
        function("row")
    assert vars(function) == {"is_ready": False}


@pytest.mark.parametrize("size", [None, 2])
def test_a_cache_that_holds_an_object_is_refused(size):
    function = define(f"@functools.lru_cache({size})\ndef load(x): return x or {{}}\ndef f(b): return load(b)")
    before = key_of(function)
    function(("text", 1))
    assert key_of(function) == before
    function(None)["changed"] = True
    with pytest.raises(flightsrv.InputError, match=r"load has cached an object.*load\.cache_clear\(\)"):
        key_of(function)
    assert function(None) == {"changed": True}


CARRIERS = {
    "NumPy's generator": ("rng = np.random.default_rng(0)\ndef f(b): return rng.random(len(b))", "generator rng"),
    "random.Random": ("rng = random.Random(0)\ndef f(b): return [rng.random() for _ in b]", "generator rng"),
    "generator's method": ("draw = random.Random(0).random\ndef f(b): return draw()", "generator draw"),
    "generator that is passed on": ("rng = random.Random(0)\ndef f(b): return b.sample(rng)", "generator rng"),
    "generator in self": (
        "class C:\n  rng = random.Random(0)\n  def __call__(self, b): return self.rng.random()\nf = C()",
        "generator self.rng",
    ),
    "generator in a transform": (
        """
        class Noise:
            def __init__(self): self.rng = random.Random(0)
            def __call__(self, x): return x + self.rng.random()
        steps = [Noise()]
        def f(b): return [step(b) for step in steps]
        """,
        "generator self.rng",
    ),
    "iterator": ("import itertools\nids = itertools.count()\ndef f(b): return next(ids)", "iterator ids"),
    "global counter": ("n = 0\ndef f(b):\n  global n\n  n += 1\n  return n", "counter n"),
    "counter that is assigned": ("n = 0\ndef f(b):\n  global n\n  n = n + 1\n  return n", "counter n"),
    "nonlocal counter": (
        "def g(n=0):\n  def f(b):\n    nonlocal n\n    n += 1\n    return n\n  return f\nf = g()",
        "counter n",
    ),
    "counter in self": (
        "class C:\n  n = 0\n  def __call__(self, b): self.n += 1; return self.n\nf = C()",
        "counter self.n",
    ),
    "counter in a dict": ("s = {'n': 0}\ndef f(b): s['n'] += 1; return s['n']", "counter s"),
    "counter in a list": ("n = [0]\ndef f(b): n[0] += 1; return n[0]", "counter n"),
    "ids by setdefault": ("ids = {}\ndef f(b): return ids.setdefault(b, len(ids))", "adds to ids"),
    "ids by assignment": ("ids = {}\ndef f(b):\n  if b not in ids: ids[b] = len(ids)\n  return ids[b]", "adds to ids"),
    "ids by default": ("ids = collections.defaultdict(lambda: len(ids))\ndef f(b): return ids[b]", "adds to ids"),
    "ids by position": ("ids = []\ndef f(b): ids.append(b); return ids.index(b)", "adds to ids"),
    "set of seen values": (
        "seen = set()\ndef f(b):\n  is_new = b not in seen\n  seen.add(b)\n  return is_new",
        "set seen",
    ),
}


@table(CARRIERS)
def test_state_that_outlives_a_batch_is_refused(case):
    with pytest.raises(flightsrv.InputError, match=f"{case[1]}.*depends on those before it"):
        key_of(define(case[0]), version=1)


@table(
    {
        "own generator": "def f(b): return np.random.default_rng(b).random()",
        "seeded generator": "rng = random.Random()\ndef f(b): rng.seed(b); return rng.random()",
        "counter that restarts": "n = 0\ndef f(b):\n  global n\n  n = 0\n  for _ in b: n += 1\n  return n",
        "parameter": "def f(b, n=0): n += 1; return n",
        "cache of results": "done = {}\ndef f(b):\n  if b not in done: done[b] = len(b)\n  return done[b]",
        "table that is complete": "ids = {'a': 0}\ndef f(b): return ids.get(b, len(ids))",
        "set that is only read": "stop = {'a'}\ndef f(b): return b in stop",
        "set that is only added to": "seen = set()\ndef f(b): seen.add(b); return b",
    }
)
def test_state_within_a_batch_is_allowed(case):
    assert key_of(define(case)).name == "f"


UTILS = "N = «1|2»\nUNUSED = 0\ndef clean(x): return x + N"
IMPORTERS = {
    "module": "import my_utils\ndef f(b): return my_utils.clean(b)",
    "member": "from my_utils import clean\ndef f(b): return clean(b)",
    "the function itself": "from my_utils import clean as f",
    "constant": "import my_utils\ndef f(b): return my_utils.N",
    "getattr": "import my_utils\ndef f(b): return getattr(my_utils, b)",
    "submodule": "import my_package.text\ndef f(b): return my_package.text.clean(b)",
    "module inside": "def f(b):\n  import my_utils\n  return [my_utils.clean(x) for x in b]",
    "member inside": "def f(b):\n  from my_utils import UNUSED, clean as c\n  return lambda: c(b)",
    "submodule inside": "def f(b):\n  import my_package.text\n  return my_package.text.clean(b)",
    "alias inside": "def f(b):\n  import my_package.text as t\n  return t.clean(b)",
    "relative inside": "from my_package import f",
    "fallback": """
        def f(b):
            try: from my_absent import clean
            except ImportError: from my_utils import clean
            return clean(b)
        """,
}


@table(IMPORTERS)
def test_the_users_other_modules_count(case, project):
    def key(utils):
        package = "def f(b):\n  from . import text\n  return text.clean(b)"
        project({"my_utils.py": utils, "my_package/text.py": utils, "my_package/__init__.py": package})
        return key_of(define(case))

    old, new = before_and_after(UTILS)
    assert re.fullmatch(r"the value of (my_utils\.)?N changed", difference(key(old), key(new))[0])
    assert not difference(key(old), key(f"# a comment\n{old}"))


def installed(version, code, record="", **metadata):
    info = f"My_Dist-{version}.dist-info"
    return {"my_lib/__init__.py": f"def g(): return {code}", f"{info}/RECORD": f"my_lib/__init__.py,{record}\n"} | {
        f"{info}/{name}.json": text for name, text in metadata.items()
    }


INSTALLS = {
    "upgrade": (installed("1.0", 1), installed("1.1", 1), ["the version of my_dist changed"]),
    "same version": (installed("1.0", 1), installed("1.0", 2), []),
    "installed again from a folder": (
        installed("1.0", 1, "sha256=a", direct_url="{}"),
        installed("1.0", 2, "sha256=b", direct_url="{}"),
        ["the version of my_dist changed"],
    ),
    "copied in": (*({"my_lib.py": f"def g(): return {n}"} for n in (1, 2)), ["the code of g changed"]),
    "editable": (
        *({"my_lib.py": f"def g(): return {n}", "my_lib-1.dist-info/RECORD": "my_lib.pth,,"} for n in (1, 2)),
        ["the code of g changed"],
    ),
}


@table(INSTALLS)
@pytest.mark.parametrize("script", ["from my_lib import g\nf = lambda: g()", "def f():\n  import my_lib\n  my_lib.g()"])
def test_an_installed_library_counts_by_its_version(case, script, project, monkeypatch, tmp_path):
    keys = []
    for name, files in zip(("old", "new"), case, strict=False):
        project({f"{name}/site-packages/{path}": text for path, text in files.items()})
        monkeypatch.syspath_prepend(tmp_path / name / "site-packages")
        keys.append(key_of(define(script)))
    assert difference(*keys) == case[2]


def test_a_library_that_the_function_imports_is_not_imported(project, monkeypatch, tmp_path):
    project({f"site-packages/{path}": text for path, text in installed("1.0", 1).items()})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    function = define("def f(b):\n  import my_lib\n  return my_lib.g()")
    before = key_of(function)
    assert "my_lib" not in sys.modules
    function(None)
    assert key_of(function) == before


READERS = {
    "constant": ("def f(b): return open('lists/words.txt').read().split('a')", "f"),
    "global": ("WORDS = 'lists/words.txt'\ndef f(b): return np.loadtxt(WORDS)", "WORDS"),
    "Path": ("WORDS = pathlib.Path('lists/words.txt').resolve()\ndef f(b): return WORDS.read_text()", "WORDS"),
    "list": ("ALL = ['lists/words.txt']\ndef f(b): return [open(path) for path in ALL]", "ALL"),
    "joined": ("DIR = 'lists'\ndef f(b): return open(os.path.join(DIR, 'words.txt'))", "DIR"),
    "f-string": ("DIR = 'lists'\ndef f(b): return open(f'{DIR}/words.txt')", "DIR"),
    "beside the script": (
        "__file__ = os.path.abspath('lists/job.py')\nf = lambda b: open(pathlib.Path(__file__).parent / 'words.txt')",
        "<lambda>",
    ),
    "with a log": ("def f(b): open('calls.txt', 'a').write(open('lists/words.txt').read())", "f"),
    "saved model": ("MODEL = 'model'\ndef f(b): return b.from_pretrained(MODEL)", "MODEL"),
    "folder": ("def f(b): return pd.read_parquet('lists')", "f"),
    "folder of folders": ("ROOT = pathlib.Path('saved')\ndef f(b): return b.load(ROOT)", "ROOT"),
    "joined folder": ("ROOT = 'saved'\ndef f(b): return b.load(os.path.join(ROOT, 'variables'))", "ROOT"),
    "folder that is listed": ("DIR = 'lists'\ndef f(b): return pathlib.Path(DIR).iterdir()", "DIR"),
    "folder that is searched": ("def f(b): return pathlib.Path('saved').rglob('data')", "f"),
    "folder that it may create": ("DIR = 'model'\ndef f(b): os.makedirs(DIR, exist_ok=True); b.load(DIR)", "DIR"),
    "root of the rows' paths": ("def f(b): return [open(os.path.join('lists', name)) for name in b]", "f"),
    "name that it completes": ("def f(b): return open(f'lists/wo{b}.txt')", "f"),
    "name that it adds to": ("def f(b): return open(os.path.join('lists', 'wo' + b))", "f"),
    "pattern": ("def f(b): return b.glob('lists/*.txt')", "f"),
    "pattern without a suffix": ("def f(b): return b.glob('lists/w?[a-z]*')", "f"),
    "joined pattern": ("DIR = 'lists'\ndef f(b): return b.glob(os.path.join(DIR, '*'))", "DIR"),
    "recursive pattern": ("def f(b): return b.glob('saved/**/data')", "f"),
    "query": ("def f(b): return b.sql('''SELECT *\nFROM \"lists/words.txt\"''')", "f"),
    "URL": ("def f(b): return b.connect('sqlite:///words.db?mode=ro')", "f"),
    "journal of a database": ("import sqlite3\ndef f(b): return sqlite3.connect('words.db')", "f"),
}


@table(READERS)
def test_a_file_counts_by_its_contents(case, project):
    def key(text):
        project(dict.fromkeys(["lists/words.txt", "model/weights", "saved/variables/data", "words.db-wal"], text))
        project({"words.db": "same"})
        return key_of(define(case[0]))

    assert difference(key("old"), key("new")) == [f"a file that {case[1]} names changed"]
    assert key("old") == key("old")


@table(
    {
        "key of the batch": "def f(b): return {'out': b['out'], 'other': b.get('out')}",
        "key in a variable": "COLUMN = 'out'\ndef f(b): return b[COLUMN]",
        "list of columns": "COLUMNS = ['images']\ndef f(b): return [b[name] for name in COLUMNS]",
        "root of a joined path": "DIR = 'out'\ndef f(b): return open(os.path.join(DIR, 'a', 'words.txt'))",
        "root of a Path": "def f(b): return open(pathlib.Path('out') / 'words.txt')",
        "root in an f-string": "DIR = 'out'\ndef f(b): return open(f'{DIR}/words.txt')",
        "start of a name": "def f(b): return b.replace('o', '*')",
        "current folder": "def f(b): return b.split('.')",
    }
)
def test_a_folder_that_is_not_read_whole_does_not_count(case, project):
    def key(text):
        project({"out/file": text, "images/file": text})
        return key_of(define(case), columns=["images"])

    assert key("old") == key("new")


def test_a_library_that_is_installed_meanwhile_is_one(project, monkeypatch, tmp_path):
    project({"site-packages/my_first.py": "def f(b): pass"})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    key_of(define("from my_first import f"))
    project({f"site-packages/{path}": text for path, text in installed("1.0", 1).items()})
    assert "the version of my_dist" in key_of(define("from my_lib import g as f")).parts


def test_an_attributes_name_is_not_a_path(project):
    function = define(uses("argparse.Namespace(model=1)"))
    before = key_of(function)
    project({"model/config.json": "{}"})
    assert key_of(function) == before


def test_a_huge_file_counts_by_its_size_and_time(tmp_path):
    function = define("def f(b): return open('weights')")
    with open("weights", "wb") as file:
        file.truncate(1 << 40)
    before = key_of(function)
    assert key_of(function) == before
    os.utime("weights", (0, 0))
    assert difference(before, key_of(function)) == ["a file that f names changed"]


@pytest.mark.parametrize(
    "script",
    [
        "def f(b): return os.environ['MAP_TEST'], os.environ['LOCAL_RANK']",
        "NAME = 'MAP_TEST'\ndef f(b): return os.environ.get(NAME)",
        "from os import getenv\ndef g(name): return getenv(name)\ndef f(b): return g('MAP_TEST')",
        "def f(b): return open(os.getenv('MAP_TEST', 'a'))",
        "def f(b):\n  import os\n  return os.getenv('MAP_TEST')",
    ],
)
def test_only_the_environment_variables_that_are_named_count(script, monkeypatch):
    def key(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return key_of(define(script))

    before = key(MAP_TEST="a", OTHER="a", LOCAL_RANK="0")
    assert key(OTHER="b", LOCAL_RANK="1") == before
    assert difference(before, key(MAP_TEST="b")) == ["the environment variable MAP_TEST changed"]


def test_the_command_line_counts_if_it_is_read(monkeypatch):
    def key(*arguments):
        monkeypatch.setattr(sys, "argv", list(arguments))
        return key_of(define("def f(b): return sys.argv[1]"))

    assert key("a.py", "1") == key("b.py", "1") != key("a.py", "2")


UNHASHABLE = {
    "generator": ("rows = [(x for x in [])]\ndef f(b): return rows, N", "rows is or holds .* type generator"),
    "dataset by name": ("import flightsrv\ndef f(b): return flightsrv.open('labels'), N", "f opens a dataset by a"),
    "connection": (
        "import sqlite3\nstate = [N, sqlite3.connect(':memory:')]\ndef f(b): return state",
        "state is or holds .* type sqlite3.Connection",
    ),
    "file being read": ("file = open(os.devnull); file.close()\nf = lambda b: (file, N)", "file .* _io.TextIOWrapper"),
    "attribute": (
        "class C:\n  def __call__(self, b): return self.rows, N\nf = C(); f.rows = [(x for x in [])]",
        "self.rows is or holds",
    ),
    "thread's own state": ("local = threading.local(); local.n = 1\nf = lambda b: local.n + N", "local is or holds"),
    "eval": ("def f(b): return eval(b), N", "f uses eval"),
    "globals": ("def f(b): return globals()[b], N", "f uses globals"),
    "import_module": ("import importlib\ndef f(b): return importlib.import_module(b), N", "f uses import_module"),
    "broken import": ("def f(b):\n  import my_broken\n  return N", "f imports my_broken, which raises .*my_absent"),
}


@table(UNHASHABLE)
def test_what_cannot_be_hashed_needs_a_version(case, project):
    project({"my_broken.py": "import my_absent"})
    script, message = case
    with pytest.raises(flightsrv.InputError, match=f"{message}.*pass version="):
        key_of(define(script, N=1))
    first = key_of(define(script, N=1), version=1)
    assert key_of(define(script, N=1), version=1) == first
    assert difference(first, key_of(define(script, N=1), version=2)) == ["version= changed"]
    assert difference(first, key_of(define(script, N=2), version=1))


def test_a_converter_counts_by_its_id_and_view(numbers):
    def key(data):
        return key_of(lambda batch: data[0]).digest

    before = key(numbers)
    numbers[0]
    assert key(numbers) == before
    assert key(numbers.filter("id > 1")) == key(numbers.filter("id > 1"))
    others = numbers.filter("id > 1"), numbers.filter("id > 2"), flightsrv.make_converter({"id": [1]})
    assert len({before, *map(key, others)}) == 4


def test_an_object_of_flightsrv_counts_by_its_attributes():
    script = """
        __name__ = "flightsrv._map.example"
        class Tokenize:
            def __call__(self, b): return «1|2»
        f = Tokenize(); f.tokenizer, f.revision = "«a|b»", 1
        """
    assert effect_of_edit(script) == ["the value of tokenizer changed"]


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("def f(b): pass", "f"),
        ("f = functools.partial(lambda b: b)", "<lambda>"),
        ("class Embedder:\n  def __call__(self, b): pass\nf = Embedder()", "Embedder"),
    ],
)
def test_name(script, name):
    assert key_of(define(script)).name == name


def test_parts_are_few_and_hold_no_values():
    values = "".join(f"v{i} = {{'secret': 'secret'}}\n" for i in range(300))
    items = "".join(f"v{i}['secret'], " for i in range(300))
    script = f"{values}last = «1|2»\ndef f(b): return {items}last"
    key = key_of(define(before_and_after(script)[0]), version="secret")
    assert len(key.parts) == 100
    assert "secret" not in repr(key.parts)
    assert re.fullmatch("[0-9a-f]{64}", key.digest)
    assert effect_of_edit(script) == ["one of the function's many other values and helpers changed"]


def test_changes_names_the_edit_and_not_what_follows_from_it():
    script = "T, U = 1, 2\ndef g(): return T + U\ndef f(b): return T«| + g()»"
    assert effect_of_edit(script) == ["the code of f changed"]


def test_changes_blames_another_python_and_not_the_code(monkeypatch):
    before = key_of(define("f = lambda b: 1"))
    other = types.SimpleNamespace(**vars(sys.implementation) | {"cache_tag": "cpython-399"})
    monkeypatch.setattr(sys, "implementation", other)
    assert difference(before, key_of(define("f = lambda b: 2"))) == ["the version of Python changed"]


SETS = """
    Color = enum.Enum("Color", "RED GREEN BLUE")
    @dataclasses.dataclass(frozen=True)
    class Rule: word: str
    class Node: pass
    nodes = [Node() for _ in range(5)]
    for i, node in enumerate(nodes): node.i, node.all = i, set(nodes)
    VALUE = [set("abcdef"), {("a", 1), ("b", 2), "c"}, set(Color), set(map(Rule, "abcdef")), nodes, object()]
    VALUE += [{(lambda n: lambda: n)(i) for i in range(9)}, {frozenset("ab"), frozenset("cd"), int, str}]
    def f(b): return VALUE, b in {"x", "y", "z"}, __file__
    """
JOB = """
import json
from flightsrv._map.key import key_of

keys = []
for script in json.load(open("scripts.json")):
    scope = {"__name__": __name__, "__file__": __file__}
    exec(compile(script, __file__, "exec"), scope)
    keys.append(key_of(scope["f"]).parts)
json.dump(keys, open("keys.json", "w"))
"""


def assert_same_in_another_process(scripts, project):
    """Runs the scripts here as __main__, and there as a module at another path, with another seed for hashes."""
    project({"there/train.py": JOB, "there/scripts.json": json.dumps([IMPORTS + textwrap.dedent(s) for s in scripts])})
    environment = os.environ | {"PYTHONHASHSEED": "2" if os.getenv("PYTHONHASHSEED") == "1" else "1"}
    with subprocess.Popen([sys.executable, "-c", "import train"], cwd="there", env=environment):
        here = [key_of(define(script, __file__="job.py")).parts for script in scripts]
    there = json.loads(Path("there/keys.json").read_text())
    for script, a, b in zip(scripts, here, there, strict=True):
        assert a == b, f"{changes(a, b)} in {script.removeprefix(FRAMEWORKS)}"


def test_the_key_is_the_same_in_every_process(project):
    edited = [script for script, _ in EDITS.values()] + list(map(uses, UNEQUAL)) + list(HARMLESS.values())
    assert_same_in_another_process([SETS, *CALLED.values(), *(before_and_after(s)[0] for s in edited)], project)


FRAMEWORKS = """
import copy, tempfile
import gigatoken, jax, pydantic, attrs, sklearn.ensemble, sklearn.feature_extraction.text, tiktoken, tokenizers, torch
import transformers
from torch import nn

torch.manual_seed(0)
TEXTS = ["a cat sat on a mat", "a dog sat on a log"]

def backend(text="the cat sat on the mat"):
    made = tokenizers.Tokenizer(tokenizers.models.BPE())
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = tokenizers.decoders.ByteLevel()
    alphabet = made.pre_tokenizer.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(initial_alphabet=alphabet, special_tokens=["<e>"], show_progress=False)
    made.train_from_iterator([text], trainer)
    return made

def fast(text="the cat sat on the mat", **options):
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend(text), pad_token="<e>", **options)

def encoding(pattern=".", merged=b"at"):
    ranks = {bytes([i]): i for i in range(256)} | {merged: 256}
    return tiktoken.Encoding("tiny", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

def bert(**options):
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.BertConfig(vocab_size=300, **sizes, **options)
    return transformers.BertForSequenceClassification(config).eval()

def reloaded(value):
    with tempfile.TemporaryDirectory() as folder:
        value.save_pretrained(folder)
        return type(value).from_pretrained(folder)

def processor(size=8, **options):
    return transformers.CLIPProcessor(transformers.CLIPImageProcessorPil(crop_size=size), fast(**options))

class Scale(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.n = n
    def forward(self, x): return x * self.n
"""

# Each case makes `x` in two ways that must differ, and then uses it in a way that must not matter.
MODELS = {
    "tensor": ("x = (torch.arange(10_000) == «5000|5001»)", "x.sum()"),
    "bfloat16": ("x = torch.tensor([[1, «2|3»]], dtype=torch.bfloat16)[:, 1]", "x = x.clone()"),
    "dtype": ("x = torch.zeros((), dtype=torch.«half|bfloat16»)", "x.requires_grad_()"),
    "meta": ("x = nn.Linear(2, «2|3», device='meta')", "x(torch.ones(2, device='meta'))"),
    "sparse": ("x = torch.eye(«2|3»).to_sparse()", "x.sum()"),
    "weights": ("x = nn.Linear(2, 2); x.bias.data[0] = «1|2»", "x(torch.ones(2)).sum().backward()"),
    "buffers": ("x = nn.BatchNorm1d(2).eval(); x.running_mean += «1|2»", "x(torch.ones(2, 2))"),
    "mode": ("x = nn.Dropout().«train|eval»()", "x(torch.ones(2))"),
    "option of a layer": ("x = nn.Sequential(Scale(«1|2»))", "x = copy.deepcopy(x)"),
    "forward": ("class M(nn.Module):\n  def forward(self, x): return «1|2»\nx = M()", "x(0)"),
    "hook": ("x = nn.ReLU(); x.register_forward_hook(lambda *_: «1|2»)", "x(torch.ones(2))"),
    "device": ("x = [torch.device('cuda:0'), «1|2»]", "x[0] = torch.device('cuda:1')"),
    "no_grad": ("x = torch.no_grad()(lambda: «1|2»)", "x()"),
    "compiled function": ("x = torch.compile(lambda t: t + «1|2», backend='eager')", "x(torch.ones(2))"),
    "compiled module": ("x = torch.compile(Scale(«1|2»), backend='eager')", "x(torch.ones(2))"),
    "compiled beside Lightning": ("import lightning; m = Scale(«1|2»); x = [m]", "torch.compile(m, backend='eager')"),
    "torch.Generator": ("x = [torch.Generator().manual_seed(«1|2»), 0]", "torch.rand(1)"),
    "jax": ("w = jax.numpy.arange(«2|3»)\nx = jax.jit(lambda t: t * w)", "x(1)"),
    "forest": (
        "x = sklearn.ensemble.RandomForestClassifier(2, random_state=0).fit([[0], [«1|2»]] * 9, [0, 1] * 9)",
        "x.predict([[0]])",
    ),
    "vectorizer": (
        "x = sklearn.feature_extraction.text.TfidfVectorizer(stop_words=['on']).fit(TEXTS[:«1|2»])",
        "x.transform(TEXTS)",
    ),
    "pydantic": ("class C(pydantic.BaseModel):\n  n: int = pydantic.Field(1, lt=«5|6»)\nx = C()", "x.n = 1; x = C()"),
    "attrs": ("@attrs.frozen\nclass C:\n  n: int\nx = C(«1|2»)", "hash(x)"),
    "vocabulary": ("x = fast('«cat|dog»')", "x(TEXTS, truncation=True, max_length=3, padding=True)"),
    "added token": ("x = fast(); x.add_tokens(['«<a>|<b>»'])", "x(TEXTS, split_special_tokens=True)"),
    "special token": ("x = fast(); x.eos_token = «None|'<e>'»", "x = copy.deepcopy(x)"),
    "padding side": ("x = fast(padding_side='«left|right»')", "x(TEXTS, padding=True)"),
    "maximum length": ("x = fast(model_max_length=«2|3»)", "x(TEXTS)"),
    "chat template": (
        "x = reloaded(fast(chat_template='«a|b»'))",
        "x.apply_chat_template([{'role': 'user', 'content': 'a'}]); x = reloaded(x)",
    ),
    "Python tokenizer": ("x = transformers.ByT5Tokenizer(extra_ids=«1|2»)", "x(TEXTS)"),
    "tokenizers": ("x = backend('«cat|dog»')", "x.encode_batch(TEXTS)"),
    "truncation of tokenizers": ("x = backend(); x.enable_truncation(«2|3»)", "x.encode_batch(TEXTS)"),
    "tiktoken's ranks": ("x = encoding(merged=b'«at|on»')", "x.encode('cat'), x.special_tokens_set"),
    "tiktoken's pattern": ("x = encoding('«.|.+»')", "x.encode('cat')"),
    "gigatoken": ("t = fast('«cat|dog»'); x = gigatoken.Tokenizer(t)", "t(TEXTS, padding=True); x = type(x)(t)"),
    "gigatoken as Transformers": ("x = gigatoken.Tokenizer(fast()).as_hf(); x.padding_side = '«left|right»'", "x('a')"),
    "gigatoken as tiktoken": ("x = gigatoken.Tokenizer(fast('«cat|dog»')).as_tiktoken()", "x.encode('cat')"),
    "processor": ("x = processor(«8|9»)", "x(text=TEXTS, images=PIL.Image.new('RGB', (9, 9)), padding=True)"),
    "options of a processor": ("x = processor(truncation=«True|False»)", "x(text=TEXTS)"),
    "model": (
        "x = reloaded(bert(layer_norm_eps=«0.1|0.2»))",
        "x = reloaded(x); x(torch.tensor([[1]]), output_hidden_states=True)",
    ),
    "pipeline": ("x = transformers.pipeline('text-classification', bert(), tokenizer=fast(), top_k=«1|2»)", "x(TEXTS)"),
}


@pytest.mark.frameworks
@table(MODELS)
def test_a_model_counts_by_its_contents_and_not_by_its_use(case):
    make, use = case
    old, new = (define(f"{FRAMEWORKS}{text}\ndef f(b): return b(x)") for text in before_and_after(make))
    before = key_of(old)
    assert difference(before, key_of(new))
    exec(use, old.__globals__)
    assert difference(before, key_of(old)) == []


@pytest.mark.frameworks
def test_a_model_has_the_same_key_in_every_process(project):
    scripts = [f"{FRAMEWORKS}{before_and_after(make)[0]}\ndef f(b): return b(x)" for make, _ in MODELS.values()]
    assert_same_in_another_process(scripts, project)


@pytest.mark.frameworks
@pytest.mark.parametrize("edit", ["model.set_weights([w + 1 for w in model.get_weights()])", "scale.n = 2", "N = 2"])
def test_a_keras_model_counts_by_its_weights_and_layers(edit):
    function = define("""
        import keras
        class Scale(keras.Layer):
            def call(self, x): return x * self.n
        scale = Scale(); scale.n = N = 1
        model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2), scale, keras.layers.Lambda(lambda x: x * N)])
        def f(b): return model.predict(b, verbose=0)
        """)
    before = key_of(function)
    function(np.ones((1, 2)))
    assert key_of(function) == before
    exec(edit, function.__globals__)
    assert key_of(function) != before


@pytest.mark.frameworks
def test_a_gigatoken_that_hides_its_pattern_needs_a_version():
    script = f"""{FRAMEWORKS}
import base64
ranks = enumerate(encoding(merged=b"«at|on»")._mergeable_ranks)
pathlib.Path("ranks").write_text("".join(f"{{base64.b64encode(token).decode()}} {{i}}\\n" for i, token in ranks))
x = gigatoken.Tokenizer.from_tiktoken("ranks", "gpt2")
def f(b): return x.encode(b)
"""
    with pytest.raises(flightsrv.InputError, match="pass version="):
        effect_of_edit(script)
    assert effect_of_edit(script, version=1) == ["the value of x changed"]
