// liblci is compiled as one unit, which parses lci.hpp once and lets progress inline what it calls.
#include "attributes.cpp"
#include "completion.cpp"
#include "packets.cpp"
#include "post.cpp"
#include "progress.cpp"
#include "resources.cpp"
