# One sample controller per release: build/targets/slurm-RELEASE/slurmctld, with its select plugins beside it.
# 14.03.x has the 14.03.5 code but no version string.
SLURM_RELEASES := 2.2.4 14.03.5 14.03.6 14.03.x 21.08.8 24.11.5
SLURM_SOURCES := $(addprefix slurm/,main.c cluster.c faults.c gres.c list.c memory.c)
PROGRAMS += $(SLURM_RELEASES:%=$(OUT)/slurm-%/slurmctld)

slurm_part = $(patsubst 0%,%,$(word $1,$(subst ., ,$(subst x,5,$2))))
slurm_flags = -DMAJOR=$(call slurm_part,1,$1) -DMINOR=$(call slurm_part,2,$1) -DMICRO=$(call slurm_part,3,$1) \
	-DVERSION='"$(if $(findstring x,$1),unknown,$1)"'

$(OUT)/slurm-%/slurmctld: $(SLURM_SOURCES) slurm/select.c $(wildcard slurm/*.h) sample.h
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(call slurm_flags,$*) -shared -fPIC -o $(@D)/select_cons_res.so slurm/select.c
	cp $(@D)/select_cons_res.so $(@D)/select_cons_tres.so
	$(CC) $(CFLAGS) $(call slurm_flags,$*) -rdynamic -Wl,-rpath,'$$ORIGIN' -o $@ $(SLURM_SOURCES) -ldl
