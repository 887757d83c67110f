"""Every limit that decides a verdict.

These are part of the store format: a replay must meet the same limits as the first fold, so none
of them is a setting.
"""

from typing import Final

# Sizes. Kafka's default for a batch of records is a little over 1,048,576 bytes.
record_bytes_max: Final = 1_000_000
command_bytes_max: Final = 900_000
result_bytes_max: Final = 900_000
row_bytes_max: Final = 920_000  # a row may hold a whole command or result, and its own name
page_bytes_max: Final = 900_000
parked_bytes_max: Final = 600_000  # base64 adds a third

key_chars_max: Final = 512
id_chars_max: Final = 256
actor_chars_max: Final = 256
value_depth_max: Final = 64
name_part_chars_max: Final = 1024  # a longer part of a row's name ends in a digest
message_chars_max: Final = 2000
atomic_commands_max: Final = 1000
schema_chars_max: Final = 150_000  # of a writer's schema in a registry
atomic_writes_max: Final = 50_000
atomic_written_bytes_max: Final = 32_000_000
atomic_scanned_bytes_max: Final = 32_000_000
transaction_ops_max: Final = 1000
transaction_read_bytes_max: Final = 4_000_000
unique_attributes_max: Final = 32

page_rows_max: Final = 10_000
page_rows_default: Final = 1000

# Logs. Effort counts the rows read, and a large body as several.
log_tag_bytes_max: Final = 128
log_body_bytes_max: Final = 512 * 1024
log_entries_max: Final = 1000  # in one append, one choice of branches, or one read by id
log_page_effort_max: Final = 4000
log_copy_effort_max: Final = 800

# Time.
future_ms_max: Final = 3_600_000
id_window_ms_default: Final = 7 * 86_400_000

# Sweeps: one step is owed for so many commands and rows written, which outpaces the writers.
sweep_rows_max: Final = 500
sweep_every_writes: Final = 100
sweep_bulk_discount: Final = 4  # beyond one step's worth, so many writes of a command count as one
sweep_steps_per_tick: Final = 4

# Machines. Steps are counted per turn: one outside event and the cascade that follows it.
source_bytes_max: Final = 65_536
diagnostics_max: Final = 50
script_nesting_max: Final = 100
script_steps_max: Final = 500_000
script_name_chars_max: Final = 200
cascade_steps_max: Final = 1000
launch_chain_max: Final = 10_000
ctx_bytes_max: Final = 262_144
ctx_depth_max: Final = 60  # leaves room for the message that carries a value
payload_bytes_max: Final = 262_144  # of what a machine sends, and of a call's answer
machine_bytes_max: Final = 550_000  # leaves room in its row for ticks and a call to retry
machine_timers_max: Final = 100
machine_turns_kept_max: Final = 200  # that moved it, for its history
turn_moves_kept_max: Final = 50
machine_calls_max: Final = 1000
inbox_triggers_max: Final = 1000
timer_ms_max: Final = 10**15
call_timeout_ms_max: Final = 86_400_000
call_retries_max: Final = 1000

# Boxes.
box_changes_max: Final = 20_000  # elements and fields that one command may name
box_path_chars_max: Final = 2048
box_order_chars_max: Final = 256  # how much of two events' ops is compared to settle a tie
box_replay_events_max: Final = 1000  # in one step
box_snapshot_every_events: Final = 200
box_snapshot_bytes_max: Final = 4_000_000  # a box with `delete_pair` or users' ops
box_replica_history_max: Final = 1000  # increments and such that a truncated replica tells apart
