FC = capped-flang
FFLAGS = -O3 -fopenmp --offload-arch=gfx90a -fPIC
LDFLAGS = -shared

libsolver.so: m_many.f90
	$(FC) $(FFLAGS) $(LDFLAGS) $< -o $@
