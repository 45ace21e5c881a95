"""Noticing that the bundle file has changed, and keeping the last good one."""

from bidcast.errors import BidcastError
from bidcast_service import log
from bidcast_service.loading import load
from bidcast_service.metrics import Metrics
from bidcast_service.options import Options


class Watch:
    """`content` is always a bundle that has been loaded and tried, whatever the file holds by now."""

    def __init__(self, options: Options, metrics: Metrics) -> None:
        self._options, self._metrics = options, metrics
        self._currency: str | None = None
        self._failure: str | None = None
        self._seen = self._signature()
        self._read()

    def poll(self, forced: bool) -> bool:
        """Whether there is new content."""
        signature = self._signature()
        settled = signature == self._seen
        if forced or not settled:
            self._seen, self._failure = signature, None
            try:
                self._read()
            except BidcastError as error:
                self._failure = str(error)
            else:
                log.info("reloading", model=self.model)
                self._metrics.reloaded(True)
                return True
        # A copy in progress looks damaged, so a file is reported only once it has stopped changing.
        if self._failure and (forced or settled):
            log.error("reload failed", reason=self._failure, serving=self.model)
            self._metrics.reloaded(False)
            self._failure = None
        return False

    def _read(self) -> None:
        path = self._options.bundle
        try:
            content = path.read_bytes()
        except OSError as error:
            raise BidcastError(f"{path}: {error.strerror}") from None
        predictor = load(content, self._options)
        if self._options.rates and self._currency not in (None, predictor.spec.currency):
            raise BidcastError(f"{path}: it is in {predictor.spec.currency}, but --rate was given in {self._currency}")
        self._metrics.register(predictor.encoder)
        self.content, self.model, self._currency = content, predictor.manifest.model, predictor.spec.currency

    def _signature(self) -> tuple[int, ...]:
        """It follows symbolic links, so it changes with a rename, a copy in place and a swapped link alike."""
        try:
            stat = self._options.bundle.stat()
        except OSError:
            return ()
        return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
