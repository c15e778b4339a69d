# The two MPIs that the distributed store is tested on. Each is unpacked among the peers, off PATH, so that no
# other program's MPI changes.

MPI_REQUIREMENTS := tools/requirements/extra/mpi.txt

.PHONY: mpi

mpi: $(call stamp,$(MPI_REQUIREMENTS)) $(PEERS)/openmpi ## Unpack MPICH, mpi4py and Open MPI's launcher

$(call stamp,$(MPI_REQUIREMENTS)): | $(VENV)/bin/uv
	$(INSTALL) --target $(PEERS)/mpich -r $(MPI_REQUIREMENTS)
	@touch $@

# With package lists of its own, this needs no root.
$(PEERS)/openmpi: APT = apt-get -qq -o Dir::State::Lists=$@.partial/lists -o Dir::Cache=$@.partial \
    -o APT::Sandbox::User=$(shell id -un)
$(PEERS)/openmpi: | $(VENV)/bin/uv
	@if version=$$(dpkg-query -W -f '$${Version}' libopenmpi3 2>/dev/null) && [ -n "$$version" ]; then \
	    rm -rf $@.partial && mkdir -p $@.partial/lists/partial && cd $@.partial && \
	    $(APT) update && $(APT) download openmpi-bin=$$version libopenmpi-dev=$$version && \
	    dpkg -x openmpi-bin_*.deb root && dpkg -x libopenmpi-dev_*.deb root && \
	    mv root/usr $@ && rm -rf $@.partial; \
	else echo "Debian's libopenmpi3 is not installed: tests on Open MPI will be skipped."; fi

test-python bench: mpi
