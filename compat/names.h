/*
 * Selects this MXNet version's rows of a list in names/. Define NAME(name), then include the list.
 *
 * A row says which major versions of MXNet have the name.
 */

#ifndef MXBRIDGE_COMPAT_NAMES_H_
#define MXBRIDGE_COMPAT_NAMES_H_

#define BOTH NAME
#if MXNET_MAJOR == 1
#define ONLY_1 NAME
#define ONLY_2(name)
#else
#define ONLY_1(name)
#define ONLY_2 NAME
#endif

#endif
