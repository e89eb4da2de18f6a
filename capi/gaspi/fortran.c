// The calls whose Fortran form is more than a conversion of C's. Package capi/fortran writes the rest.
#include <limits.h>
#include <stdio.h>

#include "GASPI_Ext.h"

enum { longest_text = 64 };

gaspi_return_t yonder_fortran_gaspi_time_get(long *milliseconds)
{
	gaspi_time_t now = 0;
	gaspi_return_t code = gaspi_time_get(&now);
	*milliseconds = (long)now;
	return code;
}

gaspi_return_t yonder_fortran_gaspi_machine_type(char name[16])
{
	return gaspi_machine_type(name);
}

gaspi_return_t yonder_fortran_gaspi_statistic_counter_info(int counter, gaspi_statistic_argument_t *argument, char *name,
	char *description, gaspi_number_t *level)
{
	gaspi_string_t texts[2];
	gaspi_return_t code = gaspi_statistic_counter_info(counter, argument, &texts[0], &texts[1], level);
	if (code == GASPI_SUCCESS) {
		snprintf(name, longest_text, "%s", texts[0]);
		snprintf(description, longest_text, "%s", texts[1]);
	}
	return code;
}

gaspi_return_t yonder_fortran_gaspi_statistic_counter_get(int counter, int argument, int *value)
{
	unsigned long whole;
	gaspi_return_t code = gaspi_statistic_counter_get(counter, argument, &whole);
	if (code == GASPI_SUCCESS)
		*value = whole < INT_MAX ? (int)whole : INT_MAX;
	return code;
}

void yonder_fortran_gaspi_printf(const char *text)
{
	gaspi_printf("%s", text);
}

void yonder_fortran_gaspi_printf_to(short rank, const char *text)
{
	gaspi_printf_to(rank, "%s", text);
}

gaspi_return_t yonder_fortran_gaspi_print_affinity_mask(void)
{
	gaspi_print_affinity_mask();
	return GASPI_SUCCESS;
}
