/* How far apart the members of a group are. */

#ifndef UCG_API_UCG_DISTANCE_H
#define UCG_API_UCG_DISTANCE_H

/** One byte. Any value above `HOST` and below `LAST` means another host. */
enum __attribute__((packed)) ucg_group_member_distance {
    UCG_GROUP_MEMBER_DISTANCE_SELF = 0,
    UCG_GROUP_MEMBER_DISTANCE_CACHE = 1,
    UCG_GROUP_MEMBER_DISTANCE_SOCKET = 7,
    UCG_GROUP_MEMBER_DISTANCE_HOST = 15,
    UCG_GROUP_MEMBER_DISTANCE_NET = 254,
    UCG_GROUP_MEMBER_DISTANCE_LAST = 255
};

#endif
