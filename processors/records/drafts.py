"""What a transaction has read and means to write, held apart until all its checks have passed."""

from foldbox.processors.records import unique
from foldbox.processors.step import Step
from foldbox.schemas import limits
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.names import ordered, part
from foldbox.schemas.records import Attributes, Counter, Entity, Mark, RecordSchema, Ref
from foldbox.schemas.values import Json, same


class Draft:
    """An entity as it was before the transaction, and the writes that await it."""

    __slots__ = ("entity", "exists", "marks", "wanted", "writes")

    def __init__(self, id: str, stored: Entity | None) -> None:
        self.entity = stored or Entity(id, {})
        self.exists = stored is not None
        self.wanted = self.exists
        """Whether it is to exist afterwards."""
        self.writes: Attributes = {}
        self.marks: dict[str, Mark] = {}

    def merge(self) -> bool:
        """Apply the writes to `entity`, and say whether its row needs storing."""
        attributes, marks = self.entity.attributes, self.entity.marks
        changed = not self.exists
        for attr, value in self.writes.items():
            if same(attributes.get(attr), value):
                continue
            changed = True
            if value is None:
                del attributes[attr]
            else:
                attributes[attr] = value
            if attr in self.marks:
                marks[attr] = self.marks[attr]
            elif marks:
                marks.pop(attr, None)
        return changed


class Transaction:
    __slots__ = ("clash", "drafts", "drawn_ids", "numbers", "read_bytes", "sha", "step", "unborn")

    def __init__(self, step: Step) -> None:
        self.step = step
        self.drafts: dict[str, Draft] = {}
        self.unborn: dict[str, str] = {}  # ids made for unique values that no entity holds yet
        self.drawn_ids: set[str] = set()
        self.numbers: list[int | str] = []
        self.sha: str | None = None
        self.clash: str | None = None
        """Why the writes cannot merge. Every check outranks it, so it waits for `commit`."""
        self.read_bytes = 0

    def draft(self, ref: Ref) -> Draft:
        """The entity that `ref` names, whether or not it exists."""
        if not isinstance(ref, str):
            return self._draft_by_value(ref)
        draft = self.drafts.get(ref)
        if draft is None:
            stored = self.step.get(Entity, part(ref))
            if stored and self.drafts:  # the first is bounded by the size of a row
                self._count_read(stored)
            draft = self.drafts[ref] = Draft(ref, stored)
        return draft

    def made(self, ref: Ref) -> Draft:
        """The entity that `ref` names, which the transaction makes if it is missing."""
        draft = self.draft(ref)
        draft.wanted = True
        return draft

    def existing(self, ref: Ref) -> Draft:
        draft = self.draft(ref)
        if not draft.exists:
            raise Rejected("not_found", f"this key has no entity {encode(ref).decode()}")
        return draft

    def write(self, draft: Draft, attr: str, value: Json) -> None:
        """Stage a value, or None to drop the attribute."""
        if attr == "id":
            if value != draft.entity.id:
                raise Rejected("bad_request", "`id` names an entity, so no operation can change it")
        elif attr not in draft.writes:
            draft.writes[attr] = value
        elif not same(draft.writes[attr], value):
            self.clash = f"two operations give `{attr}` of {draft.entity.id!r} different values"

    def sign(self, sha: str) -> None:
        if self.sha not in (None, sha):
            self.clash = "the `cas` operations of one transaction must share one sha"
        self.sha = sha

    def draw(self, name: str, as_text: bool) -> int | str:
        """The next number. It is stored at once, as a verdict that halts takes it back."""
        counter = self.step.get(Counter, part(name)) or Counter(name, 0)
        counter.last += 1
        self.step.put(counter, part(name))
        self.numbers.append(str(counter.last) if as_text else counter.last)
        return self.numbers[-1]

    def commit(self) -> dict[str, Attributes]:
        """Store the writes, and return every entity that was named."""
        if self.clash:
            raise Rejected("write_conflict", self.clash)
        drafts = [draft for draft in self.drafts.values() if draft.wanted]
        if schema := self.step.get(RecordSchema):
            unique.reindex(self.step, schema, [(draft.entity, draft.writes) for draft in drafts])
        entities = {}
        for draft in drafts:
            entity = draft.entity
            if draft.merge():
                self.step.put(entity, part(entity.id))
            entities[entity.id] = entity.attributes
        return entities

    def _draft_by_value(self, ref: Attributes) -> Draft:
        ((attr, value),) = ref.items()
        if id := unique.holder(self.step, attr, value):
            return self.draft(id)
        name = ordered(ref)
        if name not in self.unborn:
            self.unborn[name] = self.step.unique()
        draft = self.draft(self.unborn[name])
        self.write(draft, attr, value)
        return draft

    def _count_read(self, entity: Entity) -> None:
        self.read_bytes += len(encode(entity))
        if self.read_bytes > limits.transaction_read_bytes_max:
            raise Rejected(
                "too_large",
                f"the entities of one transaction may hold {limits.transaction_read_bytes_max:,} "
                "bytes in all; split it up",
            )
