#include <lci.hpp>
#include <lct.h>

int main()
{
	lci::g_runtime_init();
	printf("rank %d of %d\n", LCT_get_rank(), lci::get_rank_n());
	lci::g_runtime_fina();
}
