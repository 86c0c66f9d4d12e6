"""Columns found by name: exactly, or else without regard to letter case and spaces."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from margrave.errors import WrongColumns
from margrave.spelling import fold
from margrave.wording import SHOWN, listed, nearest
from margrave_server.features.faults import quoted


def find_columns(
    wanted: Sequence[str], names: Sequence[str], asker: str, *, taken: Collection[str] = ()
) -> list[int]:
    """Each wanted name's position. A name in `taken` matches only itself."""
    exact = dict(zip(names, range(len(names)), strict=True))
    if len(exact) == len(names) and all(map(exact.__contains__, wanted)):
        return [exact[name] for name in wanted]

    alike = defaultdict(list)
    for position, name in enumerate(names):
        alike[fold(name)].append(position)
    positions, missing = [], []
    claims: dict[int, str] = {}
    for name in wanted:
        near = alike[fold(name)]
        found = [at for at in near if names[at] == name]
        found = found or [at for at in near if names[at] not in taken]
        if len(found) > 1:
            raise WrongColumns(
                f"{len(found)} columns are called {quoted(name)}; give each a name of its own",
                column=name,
            )
        if found and (not taken or claims.setdefault(found[0], name) == name):
            positions += found
        else:
            missing.append(name)
    if missing:
        shown = listed([quoted(name) for name in missing[:SHOWN]], count=len(missing))
        meant = nearest(missing[0], (name for name in names if name not in taken))
        hint = f"; did you mean {quoted(meant)}?" if meant else ""
        raise WrongColumns(
            f"the table has no column {shown}, which {asker}{hint}", column=missing[0]
        )
    return positions
