/* The version of UCX whose binary interface this library has. */

#ifndef UCT_API_VERSION_H
#define UCT_API_VERSION_H

#define UCT_VERNO_MAJOR 1
#define UCT_VERNO_MINOR 22
#define UCT_VERNO_PATCH 0
#define UCT_VERNO_STRING "1.22.0"

#define UCT_MAJOR_BIT 24UL
#define UCT_MINOR_BIT 16UL
#define UCT_VERSION(major, minor) ((major) << UCT_MAJOR_BIT | (minor) << UCT_MINOR_BIT)
#define UCT_API UCT_VERSION(UCT_VERNO_MAJOR, UCT_VERNO_MINOR)

#endif
