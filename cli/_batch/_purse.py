"""A batch's dollar cap, dealt out in shares."""

from decimal import Decimal

from attrs import frozen

from ._folder import Folder

_REMOTE_NEEDS = 4  # a share that could be lost whole has at most so many times what its rows should need


@frozen
class Share:
    usd: Decimal | None
    last: bool = False  # all that is left, which may be too little for one row


class Purse:
    def __init__(self, folder: Folder, cap: Decimal | None) -> None:
        self._folder, self._cap = folder, cap
        self.need: Decimal | None = None  # the most that a row has asked for
        reached = folder.fact("reached")
        self.empty = reached is not None and cap is not None and cap <= Decimal(reached)

    def share(self, lent: Decimal, workers: int, rows: int, local: bool) -> Share:
        """For a chunk of `rows`, while `lent` is out. Half stays back, for rows that turn out to need more."""
        if self._cap is None:
            return Share(None)
        free, need = self._cap - self._folder.spent - lent, self.need or Decimal(0)
        if free < need:
            return Share(max(free, Decimal(0)), last=True)
        usd = free / (2 * workers)
        if need and not local:
            usd = min(usd, _REMOTE_NEEDS * rows * need)
        return Share(max(usd, need))

    def learn(self, need: Decimal) -> None:
        self.need = max(self.need or Decimal(0), need)

    def run_out(self) -> None:
        """Remembered, so that the same command does not pay again for the row that will not fit."""
        self.empty = True
        self._folder.remember("reached", str(self._cap))
