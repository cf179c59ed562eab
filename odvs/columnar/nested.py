"""Taking structs, lists and maps apart and putting them together again."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import starts_of


def is_list(kind: pa.DataType) -> bool:
    """Tell whether a type is any of Arrow's kinds of list. A map is not one."""
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


def child_fields(kind: pa.DataType) -> list[pa.Field]:
    """List a struct's fields, a map's key and value, or a list's item. Other types have none."""
    if pa.types.is_struct(kind):
        return list(kind)
    if pa.types.is_map(kind):
        return [kind.key_field, kind.item_field]
    return [kind.value_field] if is_list(kind) else []


def with_child_fields(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    """Make a struct, map or plain list like `kind` from other child fields."""
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        key, value = fields
        return pa.map_(key.with_name("key").with_nullable(False), value.with_name("value"))
    return pa.list_(fields[0].with_name("element"))


def with_fields_replaced(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    """Replace a type's child fields, and keep its kind of list or the sorting of its map keys."""
    if not fields or pa.types.is_struct(kind):
        return pa.struct(fields) if fields else kind
    if pa.types.is_map(kind):
        return pa.map_(*child_fields(with_child_fields(kind, fields)), kind.keys_sorted)
    item = fields[0].with_name("element")
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(item, kind.list_size)
    layouts = (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    return next(layout(item) for layout in layouts if layout(item).id == kind.id)


def children(array: pa.Array) -> list[pa.Array]:
    """Return the arrays inside a struct, list or map array, less what a null or a slice hides."""
    if pa.types.is_struct(array.type):
        return list(array.flatten())
    if pa.types.is_map(array.type):
        return children(children(_entries(array))[0])
    # Arrow cannot make the empty result if the items are of an extension type.
    if not pc.max(pc.list_value_length(array)).as_py():
        return [array.values[:0]]
    return [array.flatten()]


def offsets(array: pa.Array) -> pa.Array:
    """Compute where each list or map starts in its `children`, and where the last one ends."""
    lists = _entries(array) if pa.types.is_map(array.type) else array
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return pa.array(starts_of(lengths), pa.int32())


def rebuild(template: pa.Array, inside: Sequence[pa.Array], kind: pa.DataType) -> pa.Array:
    """Build a nested array of `kind` from new children, with the nulls and lengths of `template`.

    The items of a list of fixed size must include those under its nulls.
    """
    mask = template.is_null() if template.null_count else None
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(inside, fields=list(kind), mask=mask)
    if pa.types.is_fixed_size_list(kind):
        validity = template.is_valid().buffers()[1] if mask is not None else None
        return pa.Array.from_buffers(kind, len(template), [validity], children=list(inside))
    starts = offsets(template)
    if pa.types.is_map(kind):
        return pa.MapArray.from_arrays(starts, *inside, type=kind, mask=mask)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        builder = pa.ListArray if pa.types.is_list(kind) else pa.LargeListArray
        return builder.from_arrays(starts, *inside, type=kind, mask=mask)
    viewer = pa.ListViewArray if pa.types.is_list_view(kind) else pa.LargeListViewArray
    return viewer.from_arrays(starts[:-1], np.diff(starts), *inside, type=kind, mask=mask)


def join_items(template: pa.Array, items: pa.Array, separator: pa.Scalar) -> pa.Array:
    """Join the text or bytes of the items of each list or map in `template`, with a separator."""
    return pc.binary_join(pa.ListArray.from_arrays(offsets(template), items), separator)


def storage_of(array: pa.Array) -> pa.Array:
    """Unwrap an extension array, for which Arrow has few functions. Others are returned as is."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _entries(maps: pa.Array) -> pa.Array:
    """View an array of maps as lists of structs, each of a key and a value."""
    kind, buffers = pa.list_(maps.values.type), maps.buffers()[:2]
    return pa.Array.from_buffers(kind, len(maps), buffers, -1, maps.offset, [maps.values])
