import io
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple
from uuid import uuid4

import httpx
import PIL.Image
import pyarrow as pa
from PIL import ImageOps
from pydantic import BeforeValidator, Field, PositiveInt

from core.connections.http.login_pages import is_login_page
from core.connections.http.messages import Answer, HttpRequest
from core.connections.http.network import Unanswered
from core.connections.http.settings import ClientSettings, RequestSettings
from core.datasets.item_rows import holds_items
from core.datasets.items import Item
from core.engine.context import Mode, StepRun
from core.engine.step import Follower, Stage, Stocked
from core.engine.supply import Stock
from core.engine.traits import KeyRule, Repeat, Traits
from core.errors import PipedeckError
from core.scraping.fetcher import Fetcher
from core.scraping.per_row import BadRow, PerRow, is_the_rows_fault, may_pass
from core.tables.spool import Spool
from core.tables.table import Table
from core.words import counted

MOST_PIXELS = 80_000_000
_CONVERTED = "converted"
"""The kind of state that has each item's new file."""
_BROKEN = "broken images"
_ANY_SIDE = MOST_PIXELS
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF")
_FETCH = RequestSettings.model_validate({"url": "{{ url }}"})


def _sides(value: object) -> object:
    if isinstance(value, dict) and value.keys() <= {"width", "height"}:
        return value.get("width", _ANY_SIDE), value.get("height", _ANY_SIDE)
    if isinstance(value, int):
        return value, value
    return re.split(r"\s*[x×,]\s*", value.strip().lower()) if isinstance(value, str) else value


Size = Annotated[
    tuple[PositiveInt, PositiveInt], BeforeValidator(_sides, json_schema_input_type=str | tuple[int, int])
]
Format = Annotated[
    Literal["jpeg", "png", "webp", "gif", "tiff"],
    BeforeValidator(lambda name: str(name).lower().replace("jpg", "jpeg")),
]


class Image(ClientSettings, Follower, Stocked):
    """Turn each row's image upright, then crop, rotate, resize and convert it, into a new file.

    The original is never changed. A broken image is a reject, and a row with no image passes. An item goes on
    with the new file in place of its own.

    It reads JPEG, PNG, WebP, GIF, TIFF, BMP and AVIF of up to 80 million pixels. New files are named by their
    content and their edits. They keep the colour profile, and of an animation the first frame. A row that
    meets a server's fault is tried again, as in `request`.
    """

    column: str = Field("path", description="The column with the image's path or URL.")
    crop: Size | tuple[int, int, int, int] | None = Field(
        None, description="The middle 400x300 pixels, or the box [left, top, right, bottom]."
    )
    rotate: float = Field(0, description="Degrees, clockwise.")
    resize: Size | None = Field(
        None, description="Shrink to fit within this, such as 300x300, keeping proportions."
    )
    format: Format | None = Field(None, description="The format to convert to; by default the original's.")
    quality: int = Field(85, ge=1, le=100, description="For JPEG, WebP and AVIF.")
    folder: str = Field("images", description="Where the new files go.")
    into: str = Field("image", description="The column for the new file's path.")
    keep_broken: bool = Field(
        False, description="Keep a row whose image is broken or missing, with the reason in INTO_error."
    )
    parallel: int = Field(4, ge=1, le=64, description="How many images to work on at once.")

    @property
    def error_column(self) -> str:
        return f"{self.into}_error"

    @property
    def traits(self) -> Traits:
        optional = (self.error_column,) if self.keep_broken else ()
        return Traits(key=KeyRule.MAKES, is_costly=True, on_repeat=Repeat.MERGES, optional_columns=optional)

    def start(self, run: StepRun) -> Stage:
        return _Converting(self, run)

    def stock(self, run: StepRun, renewed: Collection[int]) -> Stock | None:
        """Only of items. So a project after it follows edits, this step's too."""
        if (
            not run.supply
            or self.column != "path"
            or not any(stock.subjects for stock in run.supply.stocks())
        ):
            return None
        tables = run.supply.rows()
        if tables is None or not all(map(holds_items, tables)):
            return None
        with closing(_Converting(self, run)) as stage:
            converted = [stage.of_items(table, renewed) for table in tables]
        run.state.save_now(_CONVERTED)
        return Stock(converted, is_complete=run.supply.is_complete())

    def edit(self, image: PIL.Image.Image) -> PIL.Image.Image:
        if self.resize and not self.crop:
            image.draft(None, (2 * max(self.resize),) * 2)  # JPEG can decode at a fraction of its size.
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # Converting would clip all but the darkest greys to white.
            image = image.convert("I").point(lambda grey: grey / 257).convert("L")
        if image.mode in ("CMYK", "LAB", "LA"):  # Its profile would not fit the converted colours.
            image.info.pop("icc_profile", None)
        if image.mode not in ("RGB", "RGBA", "L"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        if self.crop:
            image = image.crop(_box(self.crop, image.width, image.height))
        if self.rotate:
            image = image.rotate(-self.rotate, PIL.Image.Resampling.BICUBIC, expand=True, fillcolor="white")
        if self.resize:
            image.thumbnail(self.resize)
        return image


def _box(crop: tuple[int, ...], width: int, height: int) -> tuple[int, int, int, int]:
    if len(crop) == 2:
        left, top = (width - crop[0]) // 2, (height - crop[1]) // 2
        crop = (left, top, left + crop[0], top + crop[1])
    box = max(0, crop[0]), max(0, crop[1]), min(width, crop[2]), min(height, crop[3])
    if box[0] >= box[2] or box[1] >= box[3]:
        raise ValueError(f"`crop` leaves nothing of its {width}x{height} pixels")
    return box


class _Broken(NamedTuple):
    reason: str


class _Converting(PerRow):
    def __init__(self, step: Image, run: StepRun) -> None:
        super().__init__(run, step.parallel)
        self._step, self._fetcher = step, Fetcher(step, run)
        self._keeps_broken = False
        self._folder = run.scratch if run.mode is Mode.PREVIEW else run.path(step.folder)
        self._edits = repr((step.crop, step.rotate, step.resize, step.format, step.quality)).encode()

    def receive(self, table: Table) -> Iterator[Table]:
        self._keeps_broken = self._step.keep_broken and not holds_items(table)  # An item is its file.
        return super().receive(table)

    def work(self, row: dict[str, Any]) -> str | _Broken | None:
        if not (place := self.run.secrets.lookup(row)(self._step.column)):
            return None
        try:
            return self._new_file(str(place))
        except PipedeckError as error:
            # A row that comes only once must wait for a server that is down, or it would never get its image.
            comes_again = self.run.node.gives_all or self.run.mode is Mode.PREVIEW
            if self._keeps_broken and (is_the_rows_fault(error) or (may_pass(error) and comes_again)):
                return _Broken(self.run.secrets.scrubber(error.message))
            raise

    def _new_file(self, place: str) -> str:
        if "://" not in place:
            return self._convert(place, self._read(place))
        request = self._fetcher.client.build(_FETCH, {"url": place}.__getitem__)
        manner = f"{self._edits.decode()} {self._folder}"
        return self._fetcher.derive(
            request, manner, partial(self._convert_download, request, place), os.path.exists
        )

    def _convert_download(self, request: HttpRequest, place: str, content: bytes) -> str:
        if is_login_page(Answer(request, httpx.Response(200, content=content))):
            raise Unanswered(request.url, "a login page came in place of the image", sent=True)
        return self._convert(place, content)

    def _convert(self, place: str, content: bytes) -> str:
        try:
            with PIL.Image.open(io.BytesIO(content), formats=_FORMATS) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise ValueError(f"it has over {MOST_PIXELS:,} pixels")
                kind = self._step.format or str(image.format).lower().replace("mpo", "jpeg")
                path = self._folder / self._name(place, content, kind)
                converted = None if path.exists() else self._encoded(self._step.edit(image), kind)
        except Exception as error:  # Pillow's decoders raise almost any kind for a damaged file.
            reason = "it is not an image" if isinstance(error, PIL.UnidentifiedImageError) else error
            raise BadRow(f"Cannot use {place}: {reason}.") from error
        if converted:
            _publish(path, converted)
        return str(path)

    def of_items(self, table: Table, renewed: Collection[int]) -> Table:
        """An item is converted once for each edit. One whose file is gone keeps its last image."""
        known, edits = self.run.state[_CONVERTED], self._edits.decode() + self._step.folder
        items = table.data.select(["name", "path", "files"]).to_pylist()
        for item, origin in zip(items, table.origins.to_pylist(), strict=True):
            self.run.check_stop()
            if (last := known.get(item["name"])) and last["from"] != item["files"]:
                del known[item["name"]]
            if origin in renewed or known.get(item["name"], {}).get("edits") != edits:
                with suppress(BadRow):  # It was rejected when it came.
                    path = str(self.work(item))
                    made = json.dumps(Item.at("", Path(path)).files)
                    known[item["name"]] = {"from": item["files"], "edits": edits, "path": path, "files": made}
        images = [known[item["name"]] for item in items if item["name"] in known]
        paths, files = (pa.array([image[key] for image in images], pa.string()) for key in ("path", "files"))
        table = table.filter(pa.array([item["name"] in known for item in items], pa.bool_()))
        return table.with_columns({"path": paths, "files": files, self._step.into: paths})

    def _read(self, place: str) -> bytes:
        try:
            path = self.run.path(place)
            if not path.is_file() or path.stat().st_size > self._step.max_size:
                raise ValueError("no such file, or one larger than `max_size`")
            return path.read_bytes()
        except (OSError, ValueError, RuntimeError) as error:
            raise BadRow(f"Cannot read {place}: {error}.") from error

    def _name(self, place: str, content: bytes, kind: str) -> str:
        """Named by content and edits, so that two images never share a file and none is converted twice."""
        stem = re.sub(r"^\.|[^\w.-]+", "_", PurePosixPath(place.partition("?")[0]).stem, flags=re.ASCII)[:60]
        return f"{stem}.{sha256(self._edits + content).hexdigest()[:12]}.{kind.replace('jpeg', 'jpg')}"

    def _encoded(self, image: PIL.Image.Image, kind: str) -> bytes:
        options = {"icc_profile": image.info.get("icc_profile")}  # Without it, a wide-gamut photo turns dull.
        if kind in ("jpeg", "webp", "avif"):
            options["quality"] = self._step.quality
        if kind == "jpeg" and image.mode == "RGBA":
            image = PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), image).convert(
                "RGB"
            )
        encoded = io.BytesIO()
        image.save(encoded, kind, **options)
        return encoded.getvalue()

    def attach(self, table: Table, results: list[Any]) -> Table:
        paths = pa.array([None if isinstance(each, _Broken) else each for each in results], pa.string())
        if holds_items(table) and table.find(self._step.column) == "path":
            files = [json.dumps(Item.at("", Path(path)).files) for path in results]
            table = table.with_columns({"path": paths, "files": pa.array(files, pa.string())})
        table = table.with_column(self._step.into, paths)
        if not self._keeps_broken:
            return table
        reasons = pa.array(
            [each.reason if isinstance(each, _Broken) else None for each in results], pa.string()
        )
        self.run.log.count(_BROKEN, len(reasons) - reasons.null_count)
        return table.with_column(self._step.error_column, reasons)

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        if broken := self.run.log.notes.get(_BROKEN):
            self.run.log.warn(
                f"kept {counted(broken, 'row')} without an image; {self._step.error_column} says why"
            )
        return super().finish(held)

    def close(self) -> None:
        super().close()
        self._fetcher.close()


def _publish(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid4().hex}.part")
    unfinished.write_bytes(content)
    unfinished.replace(path)
