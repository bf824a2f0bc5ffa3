ifeq ($(origin FC),default)
FC := $(if $(shell command -v amdflang),amdflang,gpu-flang)
endif

solver: m_flow.f90 main.f90
	$(FC) -O3 -fopenmp --offload-arch=gfx90a $^ -o $@
