// Limits, the machine, and texts. Those that programs ask in loops or in signal handlers stay out of Go.
#include <stdarg.h>
#include <stdio.h>

#include "entry.h"

#define QUERY(name, type, value) ENTRY(name, type *answer) { return ANSWER(answer, value); }
#define SETTING(name, type) QUERY(name, type, configuration().name)

QUERY(config_get, gaspi_config_t, configuration())
SETTING(group_max, gaspi_number_t)
SETTING(segment_max, gaspi_number_t)
SETTING(queue_size_max, gaspi_number_t)
SETTING(notification_num, gaspi_number_t)
SETTING(rw_list_elem_max, gaspi_number_t)
SETTING(allreduce_elem_max, gaspi_number_t)
SETTING(allreduce_buf_size, gaspi_size_t)
SETTING(transfer_size_max, gaspi_size_t)
SETTING(passive_transfer_size_max, gaspi_size_t)
SETTING(build_infrastructure, gaspi_number_t)

QUERY(initialized, gaspi_number_t, initialized())
QUERY(version, float, GASPI_VERSION)
QUERY(queue_max, gaspi_number_t, GASPI_MAX_QP)
QUERY(transfer_size_min, gaspi_size_t, 0)
QUERY(passive_transfer_size_min, gaspi_size_t, 1)
QUERY(atomic_max, gaspi_atomic_value_t, UINT64_MAX)
QUERY(time_get, gaspi_time_t, yonder_gaspi_time_get())
QUERY(time_ticks, gaspi_cycles_t, yonder_gaspi_time_ticks())
QUERY(cpu_frequency, gaspi_float, yonder_gaspi_cpu_frequency())
QUERY(statistic_counter_max, gaspi_number_t, yonder_gaspi_statistic_counter_max())

ENTRY(proc_rank, gaspi_rank_t *rank)
{
	return initialized() ? ANSWER(rank, yonder_gaspi.rank) : GASPI_ERR_NOINIT;
}

ENTRY(proc_num, gaspi_rank_t *count)
{
	return initialized() ? ANSWER(count, yonder_gaspi.size) : GASPI_ERR_NOINIT;
}

ENTRY(queue_num, gaspi_number_t *count)
{
	return initialized() ? yonder_gaspi_queue_num(count) : ANSWER(count, configuration().queue_num);
}

ENTRY(network_type, gaspi_network_t *network)
{
	return initialized() ? yonder_gaspi_network_type(network) : ANSWER(network, configuration().network);
}

ENTRY(machine_type, char name[16])
{
	if (!name)
		return GASPI_ERR_NULLPTR;
	snprintf(name, 16, "%s", yonder_gaspi_machine_type());
	return GASPI_SUCCESS;
}

ENTRY(statistic_verbosity_level, gaspi_number_t level)
{
	yonder_gaspi_statistic_verbosity_level(level);
	return GASPI_SUCCESS;
}

ENTRY(statistic_counter_info, gaspi_statistic_counter_t counter, gaspi_statistic_argument_t *argument,
	gaspi_string_t *name, gaspi_string_t *description, gaspi_number_t *level)
{
	if (!argument || !name || !description || !level)
		return GASPI_ERR_NULLPTR;
	*argument = GASPI_STATISTIC_ARGUMENT_NONE;
	return yonder_gaspi_statistic_counter_info(counter, name, description, level);
}

ENTRY(statistic_counter_get_f, gaspi_statistic_counter_t counter, gaspi_number_t argument, float *value)
{
	unsigned long whole;
	gaspi_return_t code = pgaspi_statistic_counter_get(counter, argument, &whole);
	return code == GASPI_SUCCESS ? ANSWER(value, whole) : code;
}

ENTRY_RETURNING(void, statistic_print_counters, void)
{
	for (gaspi_statistic_counter_t i = 0; i < yonder_gaspi_statistic_counter_max(); i++) {
		gaspi_string_t name, description;
		gaspi_number_t level;
		unsigned long value;
		if (!yonder_gaspi_statistic_counter_get(i, &value) && value && !yonder_gaspi_statistic_counter_info(i, &name, &description, &level))
			pgaspi_printf("%s: %lu\n", name, value);
	}
}

ENTRY(pcontrol, gaspi_pointer_t argument)
{
	(void)argument;
	return GASPI_SUCCESS;
}

ENTRY_RETURNING(void, delay, void)
{
	relax();
}

ENTRY_RETURNING(gaspi_string_t, error_str, gaspi_return_t code)
{
	return yonder_gaspi_error_str(code);
}

ENTRY(print_error, gaspi_return_t code, gaspi_string_t *text)
{
	if (!text)
		return GASPI_ERR_NULLPTR;
	*text = strdup(yonder_gaspi_error_str(code));
	return *text ? GASPI_SUCCESS : GASPI_ERR_MEMALLOC;
}

// Go writes past stdio, so what that holds goes first. A text that no rank took is printed as it is.
static void print(int rank, const char *format, va_list arguments)
{
	char text[1024];
	if (!format || !configuration().logger)
		return;
	vsnprintf(text, sizeof text, format, arguments);
	fflush(stdout);
	if (yonder_gaspi_print(rank, text) != GASPI_SUCCESS) {
		fputs(text, stdout);
		fflush(stdout);
	}
}

ENTRY_RETURNING(void, printf, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print(-1, format, arguments);
	va_end(arguments);
}

ENTRY_RETURNING(void, printf_to, gaspi_rank_t rank, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print(rank, format, arguments);
	va_end(arguments);
}

ENTRY_RETURNING(void, print_affinity_mask, void)
{
	fflush(stdout);
	yonder_gaspi_print_affinity_mask();
}
