bpfsamp_test(events bpfsamp_plan)
add_dependencies(events_test bpfsamp convert_events)
