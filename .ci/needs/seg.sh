# The SEG's modules are only unpacked: installing them would bring a gatekeeper and a job manager too.
extra debian /usr/sbin/globus-scheduler-event-generator=globus-scheduler-event-generator-progs
extra .ci/unpack-debian "$cache/seg-modules" "$(source /etc/os-release && echo "${VERSION_CODENAME:-}")" --alone \
  globus-gram-job-manager-{lsf,pbs,fork,sge}-setup-seg
