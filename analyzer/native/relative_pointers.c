/*
 * Finds the 32-bit offsets that data holds in place of pointers, and that need no relocation: the
 * lookup tables of clang, relative vtables, and the records of hand-written assembly.
 *
 * An offset counts from the start of its table, or from its own address.
 */
#include <string.h>

#include "sweep.h"

enum { WIDTH = 4 };

/* A part of the file's data, with its bytes. */
struct data {
	uint64_t start, end;
	const uint8_t *bytes;
};

static int32_t offset_at(const struct data *data, uint64_t address)
{
	int32_t offset;

	memcpy(&offset, data->bytes + (address - data->start), WIDTH);
	return offset;
}

/* Where bounds are unknown, any code that no edge has led to may be a function. */
static bool may_be_function(const struct sweep *sweep, uint64_t address)
{
	const struct pair *function;

	if (!is_code(sweep, address))
		return false;
	function = function_at(sweep, address);
	if (MARKS(sweep, address) & ENTRY || is_plt_stub(sweep, address))
		return true;
	return !function && !(MARKS(sweep, address) & COVERED) && skip_padding(sweep, address) == address &&
	       (address == sweep->low || !(address % 16) || MARKS(sweep, address - 1) & COVERED);
}

/* The end of the jump table at `table`, or `table` itself if it is none. */
static uint64_t skip_jump_table(const struct sweep *sweep, const struct data *data, uint64_t table,
				uint64_t limit)
{
	bool has_label = false;
	uint64_t at, target;

	for (at = table; at + WIDTH <= limit && is_code(sweep, target = table + offset_at(data, at)); at += WIDTH)
		has_label |= block_at(sweep, target) && !(MARKS(sweep, target) & ENTRY);
	return has_label ? at : table;
}

static bool hold_function(struct sweep *sweep, uint64_t address, address_vector *held)
{
	if (!may_be_function(sweep, address))
		return false;
	MARKS(sweep, address) |= ENTRY;
	PUSH(sweep->pending, address);
	PUSH(*held, address);
	return true;
}

static bool is_data(const struct sweep *sweep, uint64_t address)
{
	const pair_vector *ranges = &sweep->layout->data;
	size_t count = COUNT_UP_TO(*ranges, address);

	return count && address < ranges->items[count - 1].second;
}

/* Small numbers abound, so a table of offsets to data counts only whole, and from its start. */
static void find_data_table(const struct sweep *sweep, const struct data *data, uint64_t table,
			    uint64_t limit, bool self_relative, address_vector *found)
{
	size_t before = found->count;

	for (uint64_t at = table; at + WIDTH <= limit; at += WIDTH) {
		uint64_t target = (self_relative ? at : table) + offset_at(data, at);

		if (!is_data(sweep, target) || (target >= table && target <= at + WIDTH))
			break;
		PUSH(*found, table);
		PUSH(*found, target);
	}
	if (found->count < before + 2 * 2)
		found->count = before;
}

/* `object` is an address that the file takes, and `limit` the next. `base` is the last that fitted. */
static void search_object(struct sweep *sweep, const struct data *data, uint64_t object, uint64_t limit,
			  uint64_t *base, address_vector *held)
{
	for (uint64_t at = skip_jump_table(sweep, data, object, limit); at + WIDTH <= limit; at += WIDTH) {
		int32_t offset = offset_at(data, at);

		if (!offset || (*base && hold_function(sweep, *base + offset, held)))
			continue;
		*base = hold_function(sweep, object + offset, held) ? object : 0;
		if (hold_function(sweep, at + offset, held) && !*base)
			*base = at;
	}
}

/* The aligned addresses that instructions take and that relocated words hold, sorted. */
static address_vector object_starts(const struct sweep *sweep)
{
	address_vector starts = { 0 };

	for (size_t i = 0; i < sweep->references.count; i++)
		if (!sweep->reference_widths.items[i] && !(sweep->references.items[i] % WIDTH))
			PUSH(starts, sweep->references.items[i]);
	EACH(pointer, sweep->layout->pointers)
		if (!(pointer->second % WIDTH))
			PUSH(starts, pointer->second);
	sort_without_repeats(&starts);
	return starts;
}

void find_relative_pointers(struct sweep *sweep, address_vector *held, address_vector *to_data)
{
	address_vector starts = object_starts(sweep);

	EACH(range, sweep->layout->data) {
		size_t size;
		struct data data = { .start = range->first, .bytes = file_at(sweep, range->first, &size) };
		uint64_t base = 0, limit;

		data.end = data.start + (size < range->second - range->first ? size : range->second - range->first);
		for (uint64_t at = data.start + -data.start % WIDTH; at < data.end; at = limit) {
			size_t next = COUNT_UP_TO(starts, at);

			limit = next < starts.count && starts.items[next] < data.end ? starts.items[next] : data.end;
			search_object(sweep, &data, at, limit, &base, held);
			find_data_table(sweep, &data, at, limit, false, to_data);
			find_data_table(sweep, &data, at, limit, true, to_data);
		}
	}
	free(starts.items);
}
